// The harness in a page. Each request carries the answer to one command and waits for the next,
// so between commands the thread sleeps and no automation protocol runs in this process.
(function () {
  "use strict";

  const base = new URL("..", /** @type {HTMLScriptElement} */ (document.currentScript).src);
  const post = window.fetch.bind(window);
  let wasHidden = false;
  document.addEventListener("visibilitychange", () => (wasHidden = wasHidden || document.hidden));

  // A script that was written for a shell prints. In a page that would open a dialog, and wait for ever.
  Object.assign(window, { print: console.log, alert: console.log, confirm: () => true, prompt: () => null });

  /** The files being evaluated as inline scripts. A syntax error in one is said to be the page's. @type {string[]} */
  const including = [];
  /** @param {ErrorEvent} event */
  function thrown({ message, filename, lineno }) {
    const fileName = (filename.split(" ")[0] === location.href && including[0]) || filename;
    return { toString: () => message.replace(/^Uncaught |Failed to execute 'append' on 'Element': /g, ""), fileName, lineNumber: lineno };
  }

  /** @param {Window} own */
  function reportErrors(own) {
    own.addEventListener("unhandledrejection", ({ reason }) => jitcost.rejected(reason));
    own.addEventListener(
      "error",
      (event) => {
        const { src, href, rel } = /** @type {any} */ (event.target);
        if (event.target === own) jitcost.fail(thrown(event));
        else if (!/icon/.test(rel)) jitcost.fail(`cannot load ${src || href || "an import of an inline module"}`);
      },
      true,
    );
  }
  reportErrors(window);

  /** @param {Window} own @param {string} text */
  const evaluate = (own, text) => own.document.head.append(Object.assign(own.document.createElement("script"), { text }));

  /** @param {Window} own @param {string} file */
  const load = (own, file) =>
    new Promise((resolve, reject) => {
      const script = own.document.createElement("script");
      /** @param {ErrorEvent} event */
      const failed = (event) => reject(thrown(event));
      own.addEventListener("error", failed);
      script.onload = () => resolve(own.removeEventListener("error", failed));
      script.onerror = () => reject(new Error(`cannot load ${file}`));
      script.src = new URL(file, base).href;
      own.document.head.append(script);
    });

  /** @returns {Realm} */
  function realm() {
    const own = /** @type {Window} */ (document.body.appendChild(document.createElement("iframe")).contentWindow);
    // Written to, the frame keeps this document. Otherwise some browsers would replace it a moment later.
    own.document.write("<!doctype html><head></head><body>");
    own.document.close();
    reportErrors(own);
    return { global: own, load: (file) => load(own, file), evaluate: (source) => evaluate(own, source) };
  }

  /** @param {string} file @param {string} type */
  function request(file, type) {
    const made = new XMLHttpRequest();
    made.open("GET", file, false);
    made.overrideMimeType(`text/plain; charset=${type}`);
    made.send();
    if (made.status !== 200) throw new Error(`cannot load ${file}`);
    return made.responseText;
  }

  window.Worker = class extends Worker {
    /** @param {string | URL} script @param {WorkerOptions} [options] */
    constructor(script, options) {
      super(script, options);
      jitcost.used.workers++;
      this.addEventListener("error", (event) => jitcost.fail(event.message ? thrown(event) : `cannot load ${script}`));
    }
  };

  /** Whether a canvas was asked for WebGL, and gave none. What then fails says only that something is null. */
  let lacksWebGL = false;
  HTMLCanvasElement.prototype.getContext = new Proxy(HTMLCanvasElement.prototype.getContext, {
    apply(getContext, canvas, given) {
      const context = Reflect.apply(getContext, canvas, given);
      // A canvas also gives none once it has another kind of context, so a fresh one is asked.
      if (!context && /webgl/.test(given[0])) lacksWebGL = !Reflect.apply(getContext, document.createElement("canvas"), given);
      return context;
    },
  });
  const NO_WEBGL = "it asks for WebGL, which this browser lacks when it runs headless on this machine. "
    + "Try another --browser, or have run() do only the work that needs no WebGL. The page said: ";

  jitcost.host = {
    settle: () => new Promise((done) => setTimeout(done, 1)),
    enter: () => (name) => new URL(name, location.href).href,
    read: (file) => request(file, "utf-8"),
    bytes: (file) => Uint8Array.from(request(file, "x-user-defined"), (each) => each.charCodeAt(0)),
    include(file) {
      const text = `${request(file, "utf-8")}\n//# sourceURL=${file}`;
      including.unshift(file);
      evaluate(window, text);
      including.shift();
    },
    import: (file) => import(file),
    load: (file) => load(window, file),
    realm,
  };

  jitcost.operations.frame = ({ url }) => {
    document.body.append(Object.assign(document.createElement("iframe"), { src: url, width: 200, height: 150 }));
  };

  async function serve() {
    /** @type {Reply | null} */
    let reply = null;
    for (;;) {
      /** @type {Response} */
      const response = await post(new URL("next", base), { method: "POST", body: JSON.stringify(reply) });
      const command = await response.json();
      wasHidden = document.hidden;
      reply = command && { ...(await jitcost.handle(command)), hidden: wasHidden || document.hidden };
      if (reply && reply.error && lacksWebGL) reply.error = NO_WEBGL + reply.error;
    }
  }
  window.addEventListener("load", serve);
})();
