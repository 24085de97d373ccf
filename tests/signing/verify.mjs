// Verifies Web Bot Auth with other people's libraries: one JSON job a line in, one result a line out.
import { createHash, createPublicKey } from "node:crypto";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(new URL("../../.tools/verifiers/", import.meta.url));
const cloudflare = require("web-bot-auth");
const { verifierFromJWK } = require("web-bot-auth/crypto");
const { httpbis, createVerifier } = require("http-message-signatures");

async function find(keys, id) {
  const { WEBCRYPTO_SHA256, BASE64URL_DECODE } = cloudflare.helpers;
  for (const jwk of keys) {
    if ((await cloudflare.jwkToKeyID(jwk, WEBCRYPTO_SHA256, BASE64URL_DECODE)) === id) return jwk;
  }
  throw new Error("unknown key");
}

async function generic(keys, message, request) {
  const keyLookup = async ({ keyid }) => {
    const key = createPublicKey({ key: await find(keys, keyid), format: "jwk" });
    return { verify: createVerifier(key, "ed25519") };
  };
  const config = { keyLookup, all: true, requiredParams: ["created", "expires", "tag"] };
  if (!(await httpbis.verifyMessage(config, message, request))) throw new Error("bad signature");
}

const jobs = {
  cloudflare: ({ keys, method, url, headers }) =>
    cloudflare.verify(new Request(url, { method, headers }), async (data, signature, parameters) =>
      (await verifierFromJWK(await find(keys, parameters.keyid)))(data, signature, parameters),
    ),
  generic: ({ keys, ...request }) => generic(keys, request),
  async directory({ url, headers, body }) {
    const digest = `sha-256=:${createHash("sha256").update(body).digest("base64")}:`;
    if (headers["content-digest"] !== digest) throw new Error("bad digest");
    const { keys } = JSON.parse(body);
    // One at a time: given several signatures, the library reports only the last.
    const [inputs, values] = ["signature-input", "signature"].map((n) => headers[n].split(", "));
    for (const [index, key] of keys.entries()) {
      const one = { ...headers, "signature-input": inputs[index], signature: values[index] };
      await generic([key], { status: 200, headers: one }, { method: "GET", url, headers: {} });
    }
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { by, ...job } = JSON.parse(line);
  console.log(JSON.stringify(await jobs[by](job).then(() => "verified", (error) => error.message)));
}
