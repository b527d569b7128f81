"""What is written for people and for CI: reports, exported cases and their templates."""
