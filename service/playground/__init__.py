"""What the playground does on the server: it reads texts into a case and a candidate."""
