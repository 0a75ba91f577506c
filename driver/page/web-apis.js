// Gives a shell the web APIs that generated wasm loaders need. The polyfills are loaded before this
// file.
(function () {
  "use strict";

  const page = /** @type {any} */ (globalThis);
  const isShell = typeof document !== "object" && typeof process !== "object";
  if (!isShell) return;
  const { host } = jitcost;

  /** @param {string} name @param {unknown} value */
  function define(name, value) {
    Object.defineProperty(page, name, { value, writable: true, configurable: true });
  }

  /**
   * Returns a class URL that takes a path as its base. SpiderMonkey's import.meta.url is a path,
   * which has to serve as a base too.
   * @param {typeof URL} Plain
   */
  const acceptingPaths = (Plain) =>
    class URL extends Plain {
      /** @param {string} address @param {any} [base] */
      constructor(address, base) {
        const isPath = typeof base === "string" && base.startsWith("/");
        super(address, isPath ? addressOf(base) : base);
      }
    };

  /** @param {string} file */
  const addressOf = (file) => `file://${file.replace(/[%#?]/g, encodeURIComponent)}`;

  /** @param {string} name */
  const hasGetter = (name) => Boolean(Object(Object.getOwnPropertyDescriptor(page, name)).get);

  /**
   * Compiles a polyfill, and defines those of its names that the workload has not set itself.
   * @param {string[]} names
   * @param {string} body
   */
  function install(names, body) {
    const unset = names.filter(hasGetter);
    for (const name of unset) delete page[name]; // A polyfill looks for the native API first.
    const exported = new Function(body)();
    for (const name of unset) {
      define(name, name === "URL" ? acceptingPaths(exported.URL) : exported[name]);
    }
  }

  // A polyfill is compiled when it is first used, so a workload that needs none has the heap of a
  // plain shell.
  for (const { names, body } of jitcost.polyfills) {
    const missing = names.filter((name) => !(name in page));
    for (const name of missing) {
      Object.defineProperty(page, name, {
        get() {
          install(missing, body);
          jitcost.used.polyfills.push(name);
          return page[name];
        },
        set(value) {
          define(name, value);
        },
        configurable: true,
      });
    }
  }

  const EMSCRIPTEN = /ENVIRONMENT_IS_WORKER|fetching of the wasm failed/;
  const BUILT_FOR_SHELLS = /ENVIRONMENT_IS_SHELL\s*=\s*true/;
  const lookedAt = new Set();

  /**
   * Lets a file from Emscripten take this shell for a Worker. By default Emscripten leaves out its
   * code for shells. Its code for Workers needs only these names.
   */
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
        this.response =
          this.responseType === "arraybuffer" ? host.bytes(wanted).buffer : host.read(wanted);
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
