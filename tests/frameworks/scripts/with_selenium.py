import os
import shutil
import sys

from selenium import webdriver

url, chromium = sys.argv[1:]
options = webdriver.ChromeOptions()
options.binary_location = chromium
options.add_argument("--headless")
if os.geteuid() == 0:
    options.add_argument("--no-sandbox")
with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
    driver.get(url)
    print(driver.find_element("tag name", "body").text)
