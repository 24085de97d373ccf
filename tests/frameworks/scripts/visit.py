"""Print the status of each address, and then that of a server of this process."""

import http.server
import re
import sys
import threading

from playwright.sync_api import Error, sync_playwright

chromium, *urls = sys.argv[1:]
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=chromium)
    for url in [*urls, f"http://localhost:{server.server_port}/"]:
        try:
            print(browser.new_page().goto(url).status)
        except Error as error:
            print(re.search(r"ERR_\w+", error.message)[0])
