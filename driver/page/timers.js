// In a trial alone: notices what a call of the workload leaves to timers, animation frames and
// message ports.
(function () {
  "use strict";

  const page = /** @type {any} */ (globalThis);
  const now = typeof performance === "object" ? () => performance.now() : Date.now;
  /** Whether the code that runs now is the call's, or a callback that the call led to. */
  let isCalling = false;
  let isInCallback = false;
  /** How many callbacks ran after the call, and their time. */
  let late = 0;
  let lateMilliseconds = 0;
  /** The handles of the callbacks that are still to come. */
  const waiting = new Set();
  /** A shell can take a timer and never run it. */
  let timersRun = false;
  if (page.setTimeout) page.setTimeout(() => (timersRun = true), 0);

  /**
   * Returns the time once the page is laid out, so that a callback pays for its own changes and no
   * others.
   */
  function afterLayout() {
    if (typeof document === "object") void document.documentElement.offsetHeight;
    return now();
  }

  /**
   * @param {Function} callback
   * @param {unknown} receiver
   * @param {unknown[]} given
   */
  function callBack(callback, receiver, given) {
    const isLate = !isCalling;
    const start = afterLayout();
    isInCallback = true;
    try {
      return callback.apply(receiver, given);
    } finally {
      isInCallback = false;
      if (isLate) noteLate(start);
    }
  }

  /** @param {number} start when the callback began that has just ended */
  function noteLate(start) {
    late++;
    lateMilliseconds += afterLayout() - start;
  }

  /** Each function that schedules a callback, and the one that cancels it. */
  const CANCELS = {
    setTimeout: "clearTimeout",
    setInterval: "clearInterval",
    setImmediate: "clearImmediate",
    requestAnimationFrame: "cancelAnimationFrame",
    requestIdleCallback: "cancelIdleCallback",
  };
  /**
   * @param {any} owner
   * @param {string} name
   * @param {string} cancelName
   */
  function watch(owner, name, cancelName) {
    if (!owner[name]) return;
    owner[name] = new Proxy(owner[name], {
      apply(schedule, receiver, [callback, ...rest]) {
        const isWatched = (isCalling || isInCallback) && typeof callback === "function";
        if (!isWatched) return schedule.call(receiver, callback, ...rest);
        /** @this {unknown} @param {unknown[]} given */
        function noted(...given) {
          waiting.delete(handle);
          return callBack(callback, this, given);
        }
        const handle = schedule.call(receiver, noted, ...rest);
        waiting.add(handle);
        return handle;
      },
    });
    if (!owner[cancelName]) return;
    owner[cancelName] = new Proxy(owner[cancelName], {
      apply(cancel, receiver, [handle]) {
        waiting.delete(handle);
        return cancel.call(receiver, handle);
      },
    });
  }
  const owners = [page];
  // Node has the same functions in a module too.
  if (page.process) owners.push(page.process.mainModule.require("timers"));
  for (const owner of owners) {
    for (const [name, cancelName] of Object.entries(CANCELS)) watch(owner, name, cancelName);
  }

  // Schedulers such as React's put work off by a message to themselves.
  // A message's handlers are timed between a listener that comes first and one that is kept last.
  /** @type {Set<EventTarget>} */
  const receivers = new Set();
  let messageStart = 0;
  function endMessage() {
    if (!isCalling) noteLate(messageStart);
  }
  /** @param {EventTarget} receiver */
  function watchMessages(receiver) {
    receiver.addEventListener("message", () => (messageStart = afterLayout()));
    receivers.add(receiver);
  }
  function listenLast() {
    for (const receiver of receivers) {
      receiver.removeEventListener("message", endMessage);
      receiver.addEventListener("message", endMessage);
    }
  }
  if (typeof document === "object") {
    watchMessages(page);
    page.MessageChannel = class extends MessageChannel {
      constructor() {
        super();
        watchMessages(this.port1);
        watchMessages(this.port2);
      }
    };
  }

  /** Runs iterations, and returns their milliseconds. */
  jitcost.operations.watched = async (command) => {
    late = 0;
    lateMilliseconds = 0;
    const start = now();
    isCalling = true;
    await jitcost.operations.run(command);
    isCalling = false;
    const milliseconds = now() - start;
    listenLast();
    return milliseconds;
  };
  jitcost.operations.leftovers = () => ({
    late,
    milliseconds: lateMilliseconds,
    waiting: waiting.size,
    timersRun,
  });
})();
