"""The template, tables and charts of the HTML format."""
