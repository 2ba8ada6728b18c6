"""Gemini's two APIs, on the Developer API and Vertex."""
