import sys

from playwright.sync_api import sync_playwright

url, chromium = sys.argv[1:]
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=chromium).new_page()
    page.goto(url)
    print(page.inner_text("body"))
