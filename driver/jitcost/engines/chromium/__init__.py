"""Chromium, through puppeteer-core."""
