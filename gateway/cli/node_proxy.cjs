// Sends Node's fetch, http and https through HTTPS_PROXY. Releases that honour
// NODE_USE_ENV_PROXY do that themselves; older ones would silently go direct.
"use strict";

if (process.env.HTTPS_PROXY && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  const http = require("http");
  const https = require("https");
  const net = require("net");
  const tls = require("tls");
  const proxy = new URL(process.env.HTTPS_PROXY);
  const login = `${decodeURIComponent(proxy.username)}:${decodeURIComponent(proxy.password)}`;

  const tunnel = (host, port, tlsOptions, done) => {
    host = host.replace(/^\[|\]$/g, "");
    if (process.env.NO_PROXY?.split(",").includes(host)) {
      // A sandbox's own loopback, which the gateway cannot reach.
      const to = { ...tlsOptions, host, port: Number(port) };
      const socket = (tlsOptions ? tls : net).connect(to, () => done(null, socket.off("error", done)));
      return void socket.once("error", done);
    }
    const path = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
    const headers = { host: path, "proxy-authorization": `Basic ${btoa(login)}` };
    const servername = net.isIP(proxy.hostname) ? "" : proxy.hostname;
    const options = { method: "CONNECT", path, headers, servername, agent: false };
    const request = (proxy.protocol === "https:" ? https : http).request(proxy.origin, options);
    request.once("error", done).once("connect", (reply, socket) => {
      if (reply.statusCode !== 200) {
        socket.destroy();
        return done(new Error(`Doorstep answered CONNECT with ${reply.statusCode}`));
      }
      if (!tlsOptions) return done(null, socket);
      const name = net.isIP(host) ? undefined : host;
      const secure = tls.connect({ servername: name, ...tlsOptions, host, socket });
      secure.once("error", done).once("secureConnect", () => done(null, secure.off("error", done)));
    });
    request.end();
  };

  for (const { globalAgent: agent } of [http, https]) {
    const direct = agent.createConnection;
    agent.createConnection = (options, done) =>
      options.socketPath || `${options.host}:${options.port}` === proxy.host
        ? direct.call(agent, options, done) // a library that speaks to the proxy itself
        : tunnel(options.host, options.port, agent.protocol === "https:" && options, done);
  }

  if (globalThis.Headers) {
    // Touching Headers loads the built-in undici, whose Agent class is not exported otherwise.
    new Headers();
    const slot = Symbol.for("undici.globalDispatcher.1");
    const connect = ({ hostname, port, protocol }, done) =>
      tunnel(hostname, port || (protocol === "https:" ? 443 : 80), protocol === "https:" && {}, done);
    globalThis[slot] = new globalThis[slot].constructor({ connect });
  }
}

// Chromium's headless shell, which Playwright and Puppeteer launch, does not read this variable.
if (process.env.CHROME_EXTRA_FLAGS) {
  const { ChildProcess } = require("child_process");
  const { spawn } = ChildProcess.prototype;
  const flags = process.env.CHROME_EXTRA_FLAGS.match(/(?:[^\s"']|"[^"]*"|'[^']*')+/g) ?? [];
  ChildProcess.prototype.spawn = function (options) {
    if (/headless[-_]shell$/.test(options.file)) options.args = [...options.args, ...flags];
    return spawn.call(this, options);
  };
}
