// Gives a shell the web APIs that generated wasm loaders need. The polyfills are loaded before this file.
(function () {
  "use strict";

  const page = /** @type {any} */ (globalThis);
  const isShell = typeof document !== "object" && typeof process !== "object";
  if (!isShell) return;
  const { host } = jitcost;

  /** @param {string} name @param {unknown} value */
  const define = (name, value) => Object.defineProperty(page, name, { value, writable: true, configurable: true });

  /** SpiderMonkey's import.meta.url is a path, which has to serve as a base too. @param {typeof URL} Plain */
  const acceptingPaths = (Plain) =>
    class URL extends Plain {
      /** @param {string} address @param {any} [base] */
      constructor(address, base) {
        super(address, typeof base === "string" && base.startsWith("/") ? addressOf(base) : base);
      }
    };

  /** @param {string} file */
  const addressOf = (file) => `file://${file.replace(/[%#?]/g, encodeURIComponent)}`;

  // Each is compiled when it is first used, so a workload that needs none has the heap of a plain shell.
  for (const { names, body } of jitcost.polyfills) {
    const missing = names.filter((name) => !(name in page));
    const install = () => {
      const unset = missing.filter((name) => Object(Object.getOwnPropertyDescriptor(page, name)).get);
      for (const name of unset) delete page[name]; // A polyfill looks for the native API first.
      const exported = new Function(body)();
      for (const name of unset) define(name, name === "URL" ? acceptingPaths(exported.URL) : exported[name]);
    };
    for (const name of missing) {
      const get = () => {
        install();
        jitcost.used.polyfills.push(name);
        return page[name];
      };
      /** @param {unknown} value */
      const set = (value) => {
        define(name, value);
      };
      Object.defineProperty(page, name, { get, set, configurable: true });
    }
  }

  const EMSCRIPTEN = /ENVIRONMENT_IS_WORKER|fetching of the wasm failed/;
  const BUILT_FOR_SHELLS = /ENVIRONMENT_IS_SHELL\s*=\s*true/;
  const lookedAt = new Set();

  /** By default Emscripten leaves out its code for shells. Its code for Workers needs only these names. */
  jitcost.prepareFor = (file, locate) => {
    if (lookedAt.has(file)) return; // A measured call may load it again.
    lookedAt.add(file);
    const source = host.read(file);
    if (!EMSCRIPTEN.test(source) || BUILT_FOR_SHELLS.test(source)) return;
    class FileRequest {
      constructor() {
        this.status = 200;
        this.responseType = "";
        this.address = "";
        /** @type {(event: object) => void} */
        this.onload = () => {};
      }
      /** @param {string} _method @param {string} address */
      open(_method, address) {
        this.address = String(address);
      }
      send() {
        const wanted = locate(this.address);
        this.response = this.responseType === "arraybuffer" ? host.bytes(wanted).buffer : host.read(wanted);
        Promise.resolve().then(() => this.onload({}));
      }
    }
    Object.assign(page, {
      self: page,
      location: { href: addressOf(file), pathname: file },
      importScripts: page.load,
      WorkerGlobalScope: class {},
      XMLHttpRequest: FileRequest,
    });
  };
})();
