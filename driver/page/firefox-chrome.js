// Runs in Firefox's own window, with system privileges. Selenium calls
// `operations[name](argument)`.
/* exported operations */

/** @type {any} */
const chromeWindow = window;
const { gBrowser, Services } = chromeWindow;

/**
 * @param {any} branch
 * @param {string} name
 * @returns {boolean | number | string | null} null if that branch has no value
 */
function readPref(branch, name) {
  try {
    const type = branch.getPrefType(name);
    if (type === branch.PREF_BOOL) return branch.getBoolPref(name);
    if (type === branch.PREF_INT) return branch.getIntPref(name);
    return branch.getStringPref(name);
  } catch {
    return null;
  }
}

/**
 * Returns a frame script that reports the engine's state. It runs in the page's process, since only
 * there are the options those of the page's own JIT.
 * @param {string[]} parameters those of the garbage collector
 */
const reportOptions = (parameters) => `{
  const report = { options: {}, collector: [], build: {} };
  try {
    const testing = Components.utils.getJSTestingFunctions();
    report.build = JSON.parse(JSON.stringify(testing.getBuildConfiguration()));
    report.options = testing.getJitCompilerOptions();
    report.collector = ${JSON.stringify(parameters)}.map((name) => testing.gcparam(name));
  } catch {}
  sendAsyncMessage("jitcost:answer", report);
}`;

// This frame script gives the page some functions of a shell. A sandbox is the only way to a zone
// of its own, and the page may call into one of its own origin.
const OFFER_ZONES = `{
  const { Sandbox, evalInSandbox, exportFunction, getJSTestingFunctions } = Components.utils;
  const testing = getJSTestingFunctions();
  const options = { freshZone: true, wantXrays: false, wantGlobalProperties: ["URL"] };
  const sandbox = () => Sandbox(content.document.nodePrincipal, options);
  const offered = {
    evaluateInNewZone: (source) => evalInSandbox(source, sandbox()),
    gc: () => void testing.gc(),
    wasmCompileMode: () => testing.wasmCompileMode(),
  };
  for (const [defineAs, offer] of Object.entries(offered)) {
    exportFunction(offer, content, { defineAs });
  }
  sendAsyncMessage("jitcost:answer");
}`;

/**
 * Returns the element that holds a page. Arms that share this browser have a slot each, and any
 * other has the tab.
 * @param {number | null} slot
 * @returns {any}
 */
function browserOf(slot) {
  if (slot === null) return gBrowser.selectedBrowser;
  return document.getElementById(`jitcost-${slot}`);
}

/** @param {any} manager the message manager of a page @param {string} script */
function loadFrameScript(manager, script) {
  manager.loadFrameScript(`data:,${encodeURIComponent(script)}`, false);
}

/**
 * Runs a frame script in the page's process, and waits for its answer.
 * @param {string} script
 * @param {number | null} slot
 */
function askPage(script, slot = null) {
  const manager = browserOf(slot).messageManager;
  return new Promise((resolve) => {
    manager.addMessageListener("jitcost:answer", (/** @type {any} */ message) =>
      resolve(message.data),
    );
    loadFrameScript(manager, script);
  });
}

const operations = {
  /** Returns every pref that the build has. A misspelt one exists only on the user's branch. */
  defaults() {
    const branch = Services.prefs.getDefaultBranch("");
    /** @type {string[]} */
    const names = branch.getChildList("");
    const prefs = names.map((name) => [name, readPref(branch, name)]);
    return Object.fromEntries(prefs.filter(([, value]) => value !== null));
  },

  /** @param {string} url */
  open(url) {
    // Drawing the tab strip and the toolbars takes a tenth of the time of opening a page.
    chromeWindow.gNavToolbox.style.display = "none";
    const earlier = gBrowser.tabs.slice(1);
    const triggeringPrincipal = Services.scriptSecurityManager.getSystemPrincipal();
    gBrowser.selectedTab = gBrowser.addTab(url, { triggeringPrincipal, skipAnimation: true });
    for (const tab of earlier) gBrowser.removeTab(tab, { animate: false, skipPermitUnload: true });
  },

  /**
   * Only one tab is visible at a time, so each of these pages gets an element outside the tabs.
   * @param {{slot: number, url: string, isolated: boolean, prefs: Record<string, boolean>}} asked
   */
  openInSlot({ slot, url, isolated, prefs }) {
    chromeWindow.gNavToolbox.style.display = "none";
    browserOf(slot)?.remove();
    for (const [name, value] of Object.entries(prefs)) Services.prefs.setBoolPref(name, value);
    const browser = chromeWindow.document.createXULElement("browser");
    const processType = isolated ? "webCOOP+COEP" : "webIsolated";
    const attributes = {
      id: `jitcost-${slot}`,
      type: "content",
      remote: "true",
      // With a wrong guess here, Firefox starts a second process of the right type.
      remoteType: `${processType}=http://${new URL(url).hostname}`,
      maychangeremoteness: "true",
      nodefaultsrc: "true",
      disableglobalhistory: "true",
    };
    for (const [name, value] of Object.entries(attributes)) browser.setAttribute(name, value);
    browser.style.cssText = "position: fixed; top: 0; left: 0; width: 100vw; height: 100vh";
    document.documentElement.append(browser);
    const triggeringPrincipal = Services.scriptSecurityManager.getSystemPrincipal();
    browser.browsingContext.loadURI(Services.io.newURI(url), { triggeringPrincipal });
  },

  /** @param {number | null} slot */
  keepCode(slot) {
    const script = "Components.utils.getJSTestingFunctions().gcPreserveCode();";
    loadFrameScript(browserOf(slot).messageManager, script);
  },

  /** @param {string[]} names */
  prefs: (names) => names.map((name) => readPref(Services.prefs, name)),

  offerZones: () => askPage(OFFER_ZONES),

  /** @param {{prefs: string[], parameters: string[], slot: number | null}} asked */
  async observe({ prefs, parameters, slot }) {
    const browser = browserOf(slot);
    const report = await askPage(reportOptions(parameters), slot);
    return {
      ...report,
      pid: browser.frameLoader.remoteTab.osPid,
      parent: Services.appinfo.processID,
      url: browser.currentURI.spec,
      remoteType: browser.remoteType,
      prefs: operations.prefs(prefs),
    };
  },
};
