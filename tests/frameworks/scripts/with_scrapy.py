import sys

import scrapy
from scrapy.crawler import CrawlerProcess


class Spider(scrapy.Spider):
    name = "test"
    start_urls = sys.argv[1:2]

    def parse(self, response):
        print(response.text)


process = CrawlerProcess({"TELNETCONSOLE_ENABLED": False})
process.crawl(Spider)
process.start()
