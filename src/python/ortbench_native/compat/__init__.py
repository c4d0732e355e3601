"""Drop-in replacements for older benchmark tools, with one folder for each tool."""
