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

  window.addEventListener("unhandledrejection", ({ reason }) => jitcost.rejected && jitcost.rejected(reason));

  jitcost.host = {
    settle: () => new Promise((done) => setTimeout(done, 1)),
    load: (file) =>
      new Promise((resolve, reject) => {
        const script = document.createElement("script");
        /** @param {ErrorEvent} event */
        const thrown = (event) => reject(new Error(`${event.message} (${file.split("/").pop()}:${event.lineno})`));
        window.addEventListener("error", thrown);
        script.onload = () => resolve(window.removeEventListener("error", thrown));
        script.onerror = () => reject(new Error(`cannot load ${file}`));
        script.src = new URL(file, base).href;
        document.head.append(script);
      }),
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
    }
  }
  window.addEventListener("load", serve);
})();
