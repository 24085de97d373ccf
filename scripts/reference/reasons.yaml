# What each reason means. Its outcome and status are read from the calls that give it. Where the
# code looks the word up or puts it together, they come first: [outcome status, meaning].
outcomes:
  ok: Content, or a redirect
  wall: A bot check or a block
  login: A demand to sign in
  paywall: A page for subscribers
  consent: A consent page with nothing behind it
  needs_js: A page that is empty until its scripts run
  not_found: A missing page, whatever its status
  payment: The site wants money, and nothing was delivered
  rate_limited: The site's limit or the gateway's; see `Retry-After`
  robots: Refused by robots.txt or the site's usage signals
  denied: Refused by the policy, a grant, a person or the address guard
  approval: Waiting for a person
  error: Anything else

What a site served:
  challenge captcha: [wall, "A browser check, or a test for a person"]
  blocked network_block: [wall, "Blocked by the site, or by a network's filter"]
  waiting_room: [wall, A queue]
  sign_in: A sign-in or sign-up page
  subscription: [paywall, An article withheld]
  consent_page: A consent page
  too_many_requests quota_spent: [rate_limited, The site says to slow down]
  missing_page: [not_found, A notice that there is no such page]
  empty_shell menus_only: [needs_js, "An application with nothing, or only menus, to read"]
  forwards route: [needs_js, A script redirects the page or picks its content]
  error_page: [error, An error or maintenance page]
  status_NNN:
    - any
    - >-
      Only the status tells: 401 is `login`, 402 `payment`, 403 `wall`, 404 and 410 `not_found`,
      429 `rate_limited`, and the rest `error`

Tokens, policy and grants:
  no_token bad_token: No token, or an unknown one
  token_expired token_revoked grant_expired grant_revoked: It has ended, or its parent has
  grant_tampered: Altered, cut short or from another gateway
  not_a_token: An exported credential was given as a token
  paused: The operator has paused the agent
  policy: "A rule says `access: deny`"
  override: A method or path override is not allowed
  private_address operator_port: Agents may not reach this address
  grant_host grant_method grant_tool grant_quota: Outside the grant that `rule` names
  grant_websocket grant_tunnel: [denied, The grant's limits cannot be enforced on such a connection]
  grant_too_wide parent_ended: The parent grant allows less, or has ended
  grant_too_deep: Over `grants.max_depth`
  grant_too_long grant_too_large: Over `grants.max_ttl` or `grants.max_names`
  too_many_grants: Over `grants.max_live` or `grants.max_per_hour`
  no_such_grant: Not made from this token

robots.txt and pace:
  disallowed: robots.txt forbids it
  purpose_refused: The site refuses the agent's `purpose`
  robots_unavailable: robots.txt answered 5xx
  robots_unreadable robots_timeout: robots.txt was damaged or late
  site_rate asset_rate program_rate agent_rate concurrency:
    [rate_limited, That limit would mean waiting past `max_wait`]
  crawl_delay slowed_down: [rate_limited, So would the site's `Crawl-delay` or rate-limit headers]
  held: The site asked for a pause
  loop_breaker: [any, "The site keeps refusing this request, so it was not sent again"]

Approvals:
  request_approval payment_approval tool_approval tool_change_approval leak_approval:
    [approval, "Wait on `approval_id`, then repeat the request"]
  access_approval question_approval handover_approval: [approval, A person has yet to answer]
  would_ask: From `/v1/check`; no ticket was opened
  approval_denied: A person said no; `denial_reason` has their words
  allowance_ended: The exception or allowed rule has ended
  inbox_full: Too many tickets
  body_too_large: Over `limits.kept_body`, so it cannot be shown, searched or sent again
  nothing_in_the_way: The request needs no exception
  no_exceptions: "`approvals.max_allow` is 0"
  bad_schema asks_for_secret bad_wait: The form or `wait` is invalid, or the form asks for a secret
  unknown_approval: No such ticket of yours

Payments:
  no_budget no_wallet: [payment, "Set `payments.budget`, or make or unlock the wallet"]
  no_payable_offer: See each offer's `why_not`; its network may be missing from your policy
  over_budget over_max_payment: "`detail` names the limit"
  insecure_payment not_payable: [payment, Such a request is never paid for]
  payment_lapsed challenge_reused: Nothing was paid; repeat the request
  payment_rejected: The seller refused the payment, which still counts as spent; see `seller_reason`
  payment_in_progress: An identical purchase has not ended
  already_bought: Only logged; another fetch's copy was served
  own_payment: The agent tried to pay by itself, and is not in `payments.own_wallet`
  mandate_amount mandate_payee mandate_item mandate_instrument mandate_too_soon mandate_used_up:
    [payment, Outside the grant's AP2 mandate]
  stream_closed: The stream ended before the paid call's answer

Secrets and signatures:
  leak: The request holds a key that its host did not issue, or data that cannot be searched for one
  secret_missing: Its file or stored value has gone; nothing was sent
  unmaskable_reply: An echo of the secret could not be masked
  secret_in_archive: The reply holds a secret in an archive or PDF, so it is withheld
  oauth_failed: The OAuth server gave no token
  oauth_sign_in: Run `doorstep secrets login`
  no_secret wrong_field: No such secret, or the wrong kind of field for it
  secret_withheld: The field is on another origin or path
  browser_restarted: Nothing was typed; take a snapshot and `fill` again
  secret_in_page: The action could reveal a typed secret; submit the form first
  cannot_sign: A covered value is not ASCII, or a needed signature cannot be made
  no_signing_key: The key file cannot be read

Tools and peers:
  tool_policy: A rule denies the tool
  tool_endpoint: The server takes calls at a path that its rules leave out
  unreadable_request header_mismatch: The call cannot be read, or an `Mcp-*` header contradicts it
  unreadable_reply: The reply cannot be checked
  card_signature: No listed key signed the agent card
  too_many_turns: Over `peers.max_turns` or `peers.max_messages`
  too_many_tasks: The agent has too many open A2A tasks
  no_such_skill: Not on the gateway's card

Fetch:
  unsupported_type: A type that fetch cannot read; use the proxy
  empty: [needs_js, "No text"]
  cut_off bad_encoding unreadable encrypted_pdf too_deep: The body cannot be read in full
  too_large: Over the limit that `detail` names
  no_content bad_redirect too_many_redirects: A redirect leads nowhere, not to HTTP, or past `fetch.max_redirects`
  extraction_timeout extraction_failed: Extraction crashed, or passed `fetch.worker_time` or `fetch.worker_memory`
  fetch_timeout render_timeout out_of_time: Over `fetch.timeout`, or the request's `seconds`
  bad_offset: Past the end of the text
  page_changed: The text is no longer that `version`
  not_cached: "`only-if-cached`, and there is no fresh copy"

Browser sessions:
  no_session no_file: No such session of yours, or file
  browser_off not_owner: The agent may have no browser, or may not delete this session
  bad_session_name bad_storage_state bad_file_name not_websocket no_page: The request is invalid
  bad_url bad_key bad_value bad_point no_option not_a_select no_tab: The action's arguments are invalid
  stale_ref: The element has changed; take a new `snapshot`
  not_actionable: The element is covered, hidden or disabled
  dialog_open: Answer it with `dialog` first
  no_dialog no_file_input: The page asked for no answer, or no file
  no_tool: The page declares no such tool
  wait_timeout: What `wait` was for has not happened
  action_timeout: The action may have happened, so look first; `tab` can close a page that hangs
  not_loaded: The navigation failed inside the browser
  ambiguous_session session_in_use: Several sessions have that name, or a CDP client is connected
  too_many_sessions too_many_clients: Over a limit under `browser`
  files_full: Over `browser.max_files`
  session_locked: A person has the session; wait on the ticket
  no_handover handover_failed: No person has the session, or their sign-in was not kept
  storage_not_saved: Nothing was typed; use a new session
  pool_full browser_stopped profile_in_use handover_ending: Try again after `Retry-After`
  session_elsewhere: [error 503, Its replica did not answer]
  browser_memory: Over `browser.max_memory`; navigate again
  no_browser no_sandbox no_display browser_failed: Chromium cannot start; its sandbox needs user namespaces
  bad_profile proxy_removed: The session's cookies are damaged, or its upstream proxy left the policy
  browser_background browser_unused: A browser's own request, which no page asked for

Connections:
  bad_request malformed_request: Not a valid call, or not valid HTTP
  head_too_large: Over `limits.head_size` or `limits.head_fields`
  head_timeout body_timeout: The client stalled
  host_mismatch: "`Host` or the TLS name differs from the target"
  late_connect: CONNECT must come first
  client_distrusts_ca: The client broke off TLS
  bad_origin not_under_run: Sent by another origin's page, or from outside `doorstep run`
  no_such_route: See `/v1/openapi.json`
  dns_failed connect_failed tls_failed bad_certificate upstream_proxy: The site could not be reached
  dns_timeout connect_timeout idle_timeout: [error 504, Over that key of `limits`]
  no_reply bad_reply body_cut_short reply_head_too_large: The site's reply was missing or broken
  client_left: Only logged; the client gave up waiting
  gateway_ended: Only logged; the gateway was killed during the request
  overloaded draining: The gateway is full, or shutting down
  disk_full store_unavailable: [error 503, The gateway cannot write or has no database]
  gateway_unreachable: "`doorstep mcp` cannot reach the gateway"
  internal_error: A fault in the gateway; see its output

The operator's port:
  not_signed_in: No sign-in or operator's token
  forbidden commands_only: Needs a higher role, or the operator's token
  unknown_host foreign_origin: Set `approvals.console_url`
  unknown_agent no_trace: No such agent, or recording
  already_decided still_recording: The ticket is closed, or the trace is still recording
