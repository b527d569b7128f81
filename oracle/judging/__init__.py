"""What happens after a first miss: a second look at sums, the search for readings, and the test of usability."""
