# Doorstep's shipped policy: the bottom layer. Do not edit it. Put your own *.yaml files in the
# home's policies/ folder; whatever they set wins over anything here.

defaults:
  access: allow
  rate: 1/s           # for each site, shared by all agents
  burst: 5
  max_wait: 20s       # a longer queue is answered with 429 and Retry-After
  concurrency: 16     # pages in progress at a site; it grows with a rate above 1/s
  asset_rate: 100/s   # what a browser's pages load: enough for whole pages at the rate above
  asset_burst: 500
  program_rate: 25/s  # git, package managers, APIs with a key, and replies that are data
  robots: enforce
  walls: enforce
  signature: string

# These rules set only `kind`, so they allow nothing that your policy denies.
sites:
  # Model providers. TLS stays closed, so an agent's own model calls work as they did.
  - kind: tunnel
    match:
      - api.anthropic.com
      - api.openai.com
      - openai.azure.com
      - services.ai.azure.com
      - generativelanguage.googleapis.com
      - aiplatform.googleapis.com
      - us-central1-aiplatform.googleapis.com
      - us-east5-aiplatform.googleapis.com
      - europe-west1-aiplatform.googleapis.com
      - europe-west4-aiplatform.googleapis.com
      - bedrock-runtime.us-east-1.amazonaws.com
      - bedrock-runtime.us-east-2.amazonaws.com
      - bedrock-runtime.us-west-2.amazonaws.com
      - bedrock-runtime.eu-central-1.amazonaws.com
      - bedrock-runtime.eu-west-1.amazonaws.com
      - bedrock-runtime.ap-northeast-1.amazonaws.com
      - api.mistral.ai
      - api.cohere.com
      - api.cohere.ai
      - api.x.ai
      - api.deepseek.com
      - api.groq.com
      - api.together.xyz
      - api.together.ai
      - api.fireworks.ai
      - api.cerebras.ai
      - api.perplexity.ai
      - api.voyageai.com

  # Hosts made for programs. They set their own limits, and their robots.txt is for crawlers.
  - kind: api
    match:
      - api.github.com
      - uploads.github.com
      - codeload.github.com
      - raw.githubusercontent.com
      - objects.githubusercontent.com
      - release-assets.githubusercontent.com
      - api.bitbucket.org
      - www.googleapis.com
      - oauth2.googleapis.com
      - gmail.googleapis.com
      - sheets.googleapis.com
      - docs.googleapis.com
      - maps.googleapis.com
      - graph.microsoft.com
      - hooks.slack.com
      - api.telegram.org
      - api.notion.com
      - api.linear.app
      - api.atlassian.com
      - api.airtable.com
      - api.hubapi.com
      - api.dropboxapi.com
      - api.stripe.com
      - api.twilio.com
      - api.sendgrid.com
      - api.cloudflare.com
      - api.stackexchange.com
      - api.search.brave.com
      - api.tavily.com
      - api.exa.ai
      - api.smith.langchain.com

  # These share a host with a web site, so only the API's own paths are marked.
  - {kind: api, match: openrouter.ai, paths: /api/v1}
  - {kind: api, match: gitlab.com, paths: /api/v4}
  - {kind: api, match: [slack.com, discord.com], paths: /api}
