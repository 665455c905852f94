"""Readers for the file formats that Margrave takes."""
