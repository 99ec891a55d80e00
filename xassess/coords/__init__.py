"""What coordinates and attributes mean. Every other part of the library asks here."""
