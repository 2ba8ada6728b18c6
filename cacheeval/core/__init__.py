"""The words of the product as types. Imports nothing else of ours."""
