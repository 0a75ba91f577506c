// The harness in a page. Each request carries the answer to one command and waits for the next,
// so between commands the thread sleeps and no automation protocol runs in this process.
(function () {
  "use strict";

  const base = new URL("..", /** @type {HTMLScriptElement} */ (document.currentScript).src);
  const post = window.fetch.bind(window);
  let wasHidden = false;
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) wasHidden = true;
  });

  // A script that was written for a shell prints. In a page that would open a dialog, and wait for
  // ever.
  Object.assign(window, {
    print: console.log,
    alert: console.log,
    confirm: () => true,
    prompt: () => null,
  });

  /**
   * The files being evaluated as inline scripts. A syntax error in one is said to be the page's.
   * @type {string[]}
   */
  const including = [];
  const BROWSERS_PREFIX = /^Uncaught |Failed to execute 'append' on 'Element': /g;

  /**
   * Returns what an error event says, in the form of an error.
   * @param {ErrorEvent} event
   */
  function thrown({ message, filename, lineno }) {
    const isIncluded = filename.split(" ")[0] === location.href && including.length > 0;
    return {
      toString: () => message.replace(BROWSERS_PREFIX, ""),
      fileName: isIncluded ? including[0] : filename,
      lineNumber: lineno,
    };
  }

  /** @param {Window} view */
  function reportErrors(view) {
    /** @param {ErrorEvent} event */
    function report(event) {
      const { src, href, rel } = /** @type {any} */ (event.target);
      if (event.target === view) {
        jitcost.fail(thrown(event));
      } else if (!/icon/.test(rel)) {
        jitcost.fail(`cannot load ${src || href || "an import of an inline module"}`);
      }
    }
    view.addEventListener("unhandledrejection", ({ reason }) => jitcost.rejected(reason));
    view.addEventListener("error", report, true);
  }
  reportErrors(window);

  /** @param {Window} view @param {string} text */
  function evaluate(view, text) {
    const script = view.document.createElement("script");
    script.text = text;
    view.document.head.append(script);
  }

  /**
   * @param {Window} view
   * @param {string} file
   * @returns {Promise<void>}
   */
  function load(view, file) {
    return new Promise((resolve, reject) => {
      const script = view.document.createElement("script");
      /** @param {ErrorEvent} event */
      const failed = (event) => reject(thrown(event));
      view.addEventListener("error", failed);
      script.onload = () => {
        view.removeEventListener("error", failed);
        resolve();
      };
      script.onerror = () => reject(new Error(`cannot load ${file}`));
      script.src = new URL(file, base).href;
      view.document.head.append(script);
    });
  }

  /** @returns {Realm} */
  function realm() {
    const frame = document.body.appendChild(document.createElement("iframe"));
    const view = /** @type {Window} */ (frame.contentWindow);
    // Written to, the frame keeps this document. Otherwise some browsers would replace it a moment
    // later.
    view.document.write("<!doctype html><head></head><body>");
    view.document.close();
    reportErrors(view);
    return {
      global: view,
      load: (file) => load(view, file),
      evaluate: (source) => evaluate(view, source),
    };
  }

  /**
   * Fetches a file at once, as a shell reads one.
   * @param {string} file
   * @param {string} charset
   */
  function readText(file, charset) {
    const request = new XMLHttpRequest();
    request.open("GET", file, false);
    request.overrideMimeType(`text/plain; charset=${charset}`);
    request.send();
    if (request.status !== 200) throw new Error(`cannot load ${file}`);
    return request.responseText;
  }

  window.Worker = class extends Worker {
    /** @param {string | URL} script @param {WorkerOptions} [options] */
    constructor(script, options) {
      super(script, options);
      jitcost.used.workers++;
      this.addEventListener("error", (event) => {
        jitcost.fail(event.message ? thrown(event) : `cannot load ${script}`);
      });
    }
  };

  /**
   * Whether a canvas was asked for WebGL, and gave none. What then fails says only that something
   * is null.
   */
  let lacksWebGL = false;
  HTMLCanvasElement.prototype.getContext = new Proxy(HTMLCanvasElement.prototype.getContext, {
    apply(getContext, canvas, given) {
      const context = Reflect.apply(getContext, canvas, given);
      // A canvas also gives none once it has another kind of context, so a fresh one is asked.
      if (!context && /webgl/.test(given[0])) {
        lacksWebGL = !Reflect.apply(getContext, document.createElement("canvas"), given);
      }
      return context;
    },
  });
  const NO_WEBGL =
    "it asks for WebGL, which this browser lacks when it runs headless on this machine. " +
    "Try another --browser, or have run() do only the work that needs no WebGL. The page said: ";

  jitcost.host = {
    settle: () => new Promise((done) => setTimeout(done, 1)),
    enter: () => (name) => new URL(name, location.href).href,
    read: (file) => readText(file, "utf-8"),
    bytes(file) {
      const text = readText(file, "x-user-defined");
      return Uint8Array.from(text, (character) => character.charCodeAt(0));
    },
    include(file) {
      const text = `${readText(file, "utf-8")}\n//# sourceURL=${file}`;
      including.unshift(file);
      evaluate(window, text);
      including.shift();
    },
    import: (file) => import(file),
    load: (file) => load(window, file),
    realm,
  };

  jitcost.operations.frame = ({ url }) => {
    const frame = document.createElement("iframe");
    Object.assign(frame, { src: url, width: 200, height: 150 });
    document.body.append(frame);
  };

  /** @param {{ op: string }} command @returns {Promise<Reply>} */
  async function carryOut(command) {
    wasHidden = document.hidden;
    const reply = await jitcost.handle(command);
    reply.hidden = wasHidden || document.hidden;
    if (reply.error && lacksWebGL) reply.error = NO_WEBGL + reply.error;
    return reply;
  }

  async function serve() {
    /** @type {Reply | null} */
    let reply = null;
    for (;;) {
      /** @type {string} */
      const body = JSON.stringify(reply);
      const response = await post(new URL("next", base), { method: "POST", body });
      const command = await response.json();
      reply = command ? await carryOut(command) : null;
    }
  }
  window.addEventListener("load", serve);
})();
