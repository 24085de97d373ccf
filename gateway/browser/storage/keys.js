// Carries a CryptoKey out of a private context. No key can leave one unless it can be exported, so
// `watch` has each made that way, and notes those that the site wanted locked. `load` locks them.
() => {
  const TABLE = "doorstep-locked-keys", FORMAT = {secret: "raw", private: "pkcs8", public: "spki"};
  const EXTRACTABLE_AT = {generateKey: 1, importKey: 3, deriveKey: 3, unwrapKey: 5};
  const NAMED_AT = {generateKey: 0, importKey: 2, deriveKey: 2, unwrapKey: 4};
  const {table} = stored();
  // `watch` runs in the page's own world, where its scripts may replace these.
  const {Blob, Proxy, Uint8Array} = globalThis, {apply} = Reflect, {defineProperty, entries} = Object;
  let subtle = globalThis.WorkerGlobalScope ? null : crypto.subtle;
  // These are never exportable, so what they were made from is noted.
  const isBase = (algorithm) => /^(HKDF|PBKDF2)$/i.test(algorithm?.name ?? algorithm);
  const exported = (key) => subtle.exportKey(FORMAT[key.type], key);

  // The same for every copy of one key.
  async function mark(key) {
    if (!isBase(key.algorithm)) return subtle.digest("SHA-256", await exported(key));
    const none = new Uint8Array(), how = {name: key.algorithm.name, hash: "SHA-256", salt: none, info: none, iterations: 1};
    if (key.usages.includes("deriveBits")) return subtle.deriveBits(how, key, 256);
    return exported(await subtle.deriveKey(how, key, {name: "AES-GCM", length: 256}, true, ["encrypt"]));
  }

  function watch() {
    const scope = globalThis.WorkerGlobalScope?.prototype;
    if (!scope) return wrap();
    // A worker that has not started has no SubtleCrypto yet.
    const real = Object.getOwnPropertyDescriptor(scope, "crypto");
    defineProperty(scope, "crypto", {get() {
      defineProperty(scope, "crypto", real);
      subtle = globalThis.crypto.subtle;
      wrap();
      return globalThis.crypto;
    }});
  }

  function wrap() {
    for (const [name, at] of globalThis.SubtleCrypto ? entries(EXTRACTABLE_AT) : []) {
      SubtleCrypto.prototype[name] = new Proxy(SubtleCrypto.prototype[name], {__proto__: null, async apply(real, self, given) {
        const base = isBase(given[NAMED_AT[name]]);
        if (given[at] || given.length <= at || (base && name !== "importKey")) return apply(real, self, given);
        const source = base ? new Blob([given[1]]) : null;  // now, as the site may wipe its own
        given[at] = !base;
        const made = await apply(real, self, given), key = made.privateKey ?? made;
        await mark(key).then((id) => table(TABLE, (rows) => rows.put({source}, id))).catch(() => {});
        defineProperty(key, "extractable", {__proto__: null, value: false});
        return made;
      }});
    }
  }

  async function save(key) {
    const id = await mark(key), locked = await table(TABLE, (rows) => rows.get(id));
    const data = await (isBase(key.algorithm) ? locked.source.arrayBuffer() : exported(key));
    return [FORMAT[key.type], data, {...key.algorithm}, !locked, [...key.usages]];
  }

  return {TABLE, watch, save, load: (saved) => subtle.importKey(...saved)};
}
