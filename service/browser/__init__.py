"""Runs candidates in a browser: a headless one here, or someone else's through a link.

Both open the same page, which is in dashboard/browser, and fetch their jobs from a server that lives only as long as
the command. page.py is where to start.
"""
