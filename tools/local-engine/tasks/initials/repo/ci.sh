#!/bin/sh
"${PYTHON:-python3}" -B check.py
