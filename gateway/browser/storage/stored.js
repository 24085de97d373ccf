// All that this document's site has stored: local storage, IndexedDB and private files.
// `convert` is given each record and file, and leaves one out by returning undefined.
() => {
  const {Object, Promise} = globalThis;  // `keys.js` calls `table` after a page may have replaced them
  const result = (request) => new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
    request.onblocked = () => reject(new Error("A page keeps the database open."));
  });
  const open = (factory, name, version, upgrade) =>
    result(Object.assign(factory.open(name, version), {onupgradeneeded: ({target}) => upgrade(target)}));
  const write = (db, stores, work) => new Promise((resolve, reject) => {
    const transaction = db.transaction(stores, "readwrite", {durability: "strict"});
    transaction.oncomplete = () => resolve();
    transaction.onabort = () => reject(transaction.error);
    work(transaction);
  });
  const converted = async (all, convert) => {
    const made = [];
    for (const each of all) made.push(await convert(each));
    return made.filter((each) => each !== undefined);
  };
  const bucket = (name) => name ? navigator.storageBuckets.open(name)
    : {indexedDB, getDirectory: () => navigator.storage?.getDirectory()};

  async function readDatabase(factory, name, convert) {
    const db = await open(factory, name), stores = [];
    try {
      for (const name of db.objectStoreNames) {
        const store = db.transaction(name).objectStore(name), {keyPath, autoIncrement} = store;
        const indexes = [...store.indexNames].map((name) => store.index(name))
          .map(({name, keyPath, unique, multiEntry}) => ({name, keyPath, unique, multiEntry}));
        const [keys, values] = await Promise.all([store.getAllKeys(), store.getAll()].map(result));
        const records = await converted(keys.map((key, at) => [key, values[at]]), convert);
        stores.push({name, keyPath, autoIncrement, indexes, records});
      }
      return {name, version: db.version, stores};
    } finally {
      db.close();
    }
  }

  async function* readFolder(folder, path) {
    for await (const [name, entry] of folder ?? []) {
      yield [[...path, name], entry.kind === "file" ? await entry.getFile() : null];
      if (entry.kind !== "file") yield* readFolder(entry, [...path, name]);
    }
  }

  // Null if there is nothing.
  async function read(convert = (same) => same, unwanted = null) {
    try {
      localStorage;
    } catch {
      return null;  // the browser lets this frame store nothing
    }
    const names = Array.from({length: localStorage.length}, (_, at) => localStorage.key(at));
    const items = names.map((name) => [name, localStorage.getItem(name)]), buckets = [];
    for (const name of ["", ...await navigator.storageBuckets?.keys() ?? []]) {
      const from = await bucket(name), databases = [], found = [];
      for (const each of await from.indexedDB.databases()) {
        if (each.name !== unwanted) databases.push(await readDatabase(from.indexedDB, each.name, convert));
      }
      for await (const each of readFolder(await from.getDirectory(), [])) found.push(each);
      const files = await converted(found, convert);
      if (databases.length || files.length) buckets.push({name, databases, files});
    }
    return items.length || buckets.length ? {items, buckets} : null;
  }

  async function mergeDatabase(factory, {name, version, stores}, overwrite, convert) {
    if ((await factory.databases()).some((each) => each.name === name)) {
      const own = await open(factory, name);
      // Only a new version can add a store. A site whose stores vary opens whichever it finds.
      const lacks = stores.some((store) => store.records.length && !own.objectStoreNames.contains(store.name));
      version = Math.max(version, own.version + lacks);
      own.close();
    }
    const db = await open(factory, name, version, ({result, transaction}) => {
      for (const {name, keyPath, autoIncrement, indexes} of stores) {
        const store = result.objectStoreNames.contains(name) ? transaction.objectStore(name)
          : result.createObjectStore(name, {keyPath, autoIncrement});
        for (const {name, keyPath, ...options} of indexes) {
          if (!store.indexNames.contains(name)) store.createIndex(name, keyPath, options);
        }
      }
    });
    try {
      const filled = stores.filter((store) => store.records.length), records = [];
      for (const store of filled) records.push(await converted(store.records, convert));
      if (!filled.length) return;
      await write(db, filled.map((store) => store.name), (transaction) => filled.forEach(({name}, at) => {
        const store = transaction.objectStore(name);
        for (const [key, value] of records[at]) {
          const request = store[overwrite ? "put" : "add"](value, store.keyPath === null ? key : undefined);
          if (!overwrite) request.onerror = (taken) => taken.preventDefault();
        }
      }));
    } finally {
      db.close();
    }
  }

  async function mergeFile(folder, [path, file], overwrite) {
    for (const name of file ? path.slice(0, -1) : path) folder = await folder.getDirectoryHandle(name, {create: true});
    const handle = file && await folder.getFileHandle(path.at(-1), {create: true});
    if (handle && (overwrite || !(await handle.getFile()).size)) await file.stream().pipeTo(await handle.createWritable());
  }

  // Adds what `read` gave, and removes nothing.
  async function merge({items, buckets}, overwrite, convert = (same) => same) {
    const isBlank = (name) => ["", "[]", "{}", "null"].includes(localStorage.getItem(name) ?? "");
    for (const [name, value] of items) if (overwrite || isBlank(name)) localStorage.setItem(name, value);
    for (const {name, databases, files} of buckets) {
      const into = await bucket(name);
      for (const each of databases) await mergeDatabase(into.indexedDB, each, overwrite, convert);
      for (const each of await converted(files, convert)) await mergeFile(await into.getDirectory(), each, overwrite);
    }
  }

  // A database of our own, with one store. Gives the result of the request that `work` makes.
  async function table(name, work) {
    const db = await open(indexedDB, name, 1, ({result}) => result.createObjectStore("rows", {autoIncrement: true}));
    let request;
    await write(db, "rows", (transaction) => { request = work(transaction.objectStore("rows")); }).finally(() => db.close());
    return request.result;
  }

  return {read, merge, table};
}
