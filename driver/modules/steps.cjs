// Makes scripts count their steps, which are the calls of their functions and the turns of their loops.
// Usage: node steps.cjs ACORN, with a JSON list of { text, is_html } on stdin. It prints { texts, sites }.
// driver/page/steps.js does the counting. Where it is not loaded, as in a Worker, the added code does nothing.
const fs = require("fs");

/** @type {typeof import("acorn")} */
const acorn = require(process.argv[2]);

const FUNCTIONS = ["FunctionDeclaration", "FunctionExpression", "ArrowFunctionExpression"];
const LOOPS = ["ForStatement", "ForInStatement", "ForOfStatement", "WhileStatement", "DoWhileStatement"];

/** A site is a function or a loop. They are numbered through all files. */
let sites = 0;
const newStep = () => `globalThis.jitcostStep&&jitcostStep(${sites++})`;

/** @param {string} source */
function parse(source) {
  try {
    return acorn.parse(source, { ecmaVersion: "latest", allowReturnOutsideFunction: true });
  } catch {
    return acorn.parse(source, { ecmaVersion: "latest", sourceType: "module" });
  }
}

/** @typedef {{ start: number, end: number, before: string, after: string }} Wrapping */

/** @param {any} node @param {string} before @param {string} after @returns {Wrapping} */
const around = (node, before, after) => ({ start: node.start, end: node.end, before, after });

/** @param {any} node @param {string} source @returns {Wrapping[]} what is to be added to that node's children */
function wrappings(node, source) {
  if (FUNCTIONS.includes(node.type) && node.expression) return [around(node.body, `(${newStep()},`, ")")];
  if (FUNCTIONS.includes(node.type)) {
    const directive = node.body.body.findLast((/** @type {any} */ statement) => statement.directive);
    const start = directive ? directive.end : node.body.start + 1;
    return [{ start, end: start, before: `;${newStep()};`, after: "" }];
  }
  if (LOOPS.includes(node.type)) {
    // The head counts too, so that a loop is known to be reached even when it has nothing left to do.
    const step = newStep();
    const head = node.test || node.right;
    const body = around(node.body, `{${step};`, "}");
    return head ? [around(head, `(${step},`, ")"), body] : [body];
  }
  const callsEval = node.type === "CallExpression" && node.callee.end - node.callee.start < 20
    && /\beval$/.test(source.slice(node.callee.start, node.callee.end));
  if (callsEval && node.arguments.length === 1) {
    return [around(node.arguments[0], "(globalThis.jitcostCompiles||((code)=>code))(", ")")];
  }
  return [];
}

/** asm.js has to stay as it is, or it would not validate. @param {any} node */
const isAsmJs = (node) => FUNCTIONS.includes(node.type) && node.body.body?.[0]?.directive === "use asm";

/** @param {string} source */
function counting(source) {
  /** @type {{ at: number, text: string }[]} */
  const additions = [];
  /** @param {any} node */
  function visit(node) {
    if (isAsmJs(node)) return;
    const own = wrappings(node, source);
    for (const { start, before } of own) additions.push({ at: start, text: before });
    for (const child of Object.values(node).flat()) {
      if (child?.type) visit(child);
    }
    for (const { end, after } of own) additions.push({ at: end, text: after });
  }
  try {
    visit(parse(source));
  } catch {
    return source; // It is not JavaScript, or not any that the parser knows. Its steps go uncounted.
  }
  // The sort is stable, so additions at one place stay nested as they were made.
  additions.sort((one, other) => one.at - other.at);
  let done = 0;
  let result = "";
  for (const { at, text } of additions) {
    result += source.slice(done, at) + text;
    done = at;
  }
  return result + source.slice(done);
}

/** @param {string} page */
const countingInline = (page) =>
  page.replace(/(<script\b[^>]*>)(.*?)(?=<\/script)/gis, (_, tag, source) => tag + counting(source));

/** @type {{ text: string, is_html: boolean }[]} */
const files = JSON.parse(fs.readFileSync(0, "utf8"));
const texts = files.map(({ text, is_html }) => (is_html ? countingInline(text) : counting(text)));
console.log(JSON.stringify({ texts, sites }));
