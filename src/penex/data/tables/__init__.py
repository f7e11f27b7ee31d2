"""Tables: file formats, the kinds of columns, their roles, and their encoding as numbers."""
