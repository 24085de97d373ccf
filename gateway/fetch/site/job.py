"""The fetch of one of a site's files about itself."""

from dataclasses import dataclass

from gateway.fetch.extract.document import Document, Focus, Query
from gateway.fetch.job import FetchJob
from gateway.model.call import Call
from gateway.model.message import Reply
from gateway.model.outcome import OK, Outcome, Verdict
from gateway.model.stored_response import StoredResponse


@dataclass(eq=False)
class DiscoveryJob(FetchJob):
    """A fetch whose text is what the worker found in the file, as JSON."""

    query: Query
    any_type = True  # sitemaps come as gzip files

    @property
    def focus(self) -> Focus:
        return Focus(query=self.query)

    async def read(
        self, call: Call, reply: Reply, copy: StoredResponse
    ) -> tuple[Document, Verdict]:
        # A page that is empty without its scripts still names its feeds.
        if reply.verdict.outcome not in (Outcome.OK, Outcome.NEEDS_JS):
            return Document("", "text"), reply.verdict
        self.query["links"] = ", ".join(reply.headers.getall("Link", ()))[:8192]
        async with self.in_time():
            return await self.reader.extract(call, copy, self.view, self.hold, self.focus, {}), OK
