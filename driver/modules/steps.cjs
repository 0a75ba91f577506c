// Makes scripts count their steps, which are the calls of their functions and the turns of their
// loops.
//
// Usage: node steps.cjs ACORN, with a JSON list of { text, is_html } on stdin.
// It prints { texts, sites }.
//
// driver/page/steps.js does the counting. Where it is not loaded, as in a Worker, the added code
// does nothing.
const fs = require("fs");

/** @type {typeof import("acorn")} */
const acorn = require(process.argv[2]);

const FUNCTIONS = ["FunctionDeclaration", "FunctionExpression", "ArrowFunctionExpression"];
const LOOPS = [
  "ForStatement",
  "ForInStatement",
  "ForOfStatement",
  "WhileStatement",
  "DoWhileStatement",
];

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

/**
 * @param {any} node
 * @param {string} before
 * @param {string} after
 * @returns {Wrapping}
 */
const around = (node, before, after) => ({ start: node.start, end: node.end, before, after });

/** @param {any} node @returns {Wrapping[]} */
function wrappingsOfFunction(node) {
  if (node.expression) return [around(node.body, `(${newStep()},`, ")")];
  // A directive such as "use strict" has to stay first.
  const directive = node.body.body.findLast((/** @type {any} */ statement) => statement.directive);
  const start = directive ? directive.end : node.body.start + 1;
  return [{ start, end: start, before: `;${newStep()};`, after: "" }];
}

/** @param {any} node @returns {Wrapping[]} */
function wrappingsOfLoop(node) {
  const step = newStep();
  const body = around(node.body, `{${step};`, "}");
  // The head counts too, so that a loop is known to be reached even when it has nothing left to do.
  const head = node.test || node.right;
  return head ? [around(head, `(${step},`, ")"), body] : [body];
}

/** A callee such as `globalThis.eval` is shorter than this. */
const LONGEST_CALLEE = 20;

/** @param {any} node @param {string} source */
function isCallOfEval(node, source) {
  if (node.type !== "CallExpression" || node.arguments.length !== 1) return false;
  const { start, end } = node.callee;
  return end - start < LONGEST_CALLEE && /\beval$/.test(source.slice(start, end));
}

/**
 * Returns what is to be added around a node's children.
 * @param {any} node
 * @param {string} source
 * @returns {Wrapping[]}
 */
function wrappingsOf(node, source) {
  if (FUNCTIONS.includes(node.type)) return wrappingsOfFunction(node);
  if (LOOPS.includes(node.type)) return wrappingsOfLoop(node);
  if (isCallOfEval(node, source)) {
    return [around(node.arguments[0], "(globalThis.jitcostCompiles||((code)=>code))(", ")")];
  }
  return [];
}

/**
 * asm.js has to stay as it is, or it would not validate.
 * @param {any} node
 */
const isAsmJs = (node) =>
  FUNCTIONS.includes(node.type) && node.body.body?.[0]?.directive === "use asm";

/**
 * Returns a script as it counts its steps.
 * @param {string} source
 */
function counting(source) {
  /** @type {{ at: number, text: string }[]} */
  const additions = [];
  /** @param {any} node */
  function visit(node) {
    if (isAsmJs(node)) return;
    const wrappings = wrappingsOf(node, source);
    for (const { start, before } of wrappings) additions.push({ at: start, text: before });
    for (const child of Object.values(node).flat()) {
      if (child?.type) visit(child);
    }
    for (const { end, after } of wrappings) additions.push({ at: end, text: after });
  }
  try {
    visit(parse(source));
  } catch {
    // It is not JavaScript, or not any that the parser knows. Its steps go uncounted.
    return source;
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

const INLINE_SCRIPT = /(<script\b[^>]*>)(.*?)(?=<\/script)/gis;

/**
 * Returns a page whose inline scripts count their steps.
 * @param {string} page
 */
function countingInline(page) {
  return page.replace(INLINE_SCRIPT, (_, tag, source) => tag + counting(source));
}

/** @type {{ text: string, is_html: boolean }[]} */
const files = JSON.parse(fs.readFileSync(0, "utf8"));
const texts = files.map(({ text, is_html }) => (is_html ? countingInline(text) : counting(text)));
console.log(JSON.stringify({ texts, sites }));
