import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { ignores: ["results/", "build/"] },
  { rules: { complexity: ["error", 10], "max-len": ["error", 100], "no-nested-ternary": "error" } },
  { files: ["**/*.mjs", "**/*.cjs", "*.js"], languageOptions: { globals: globals.node } },
  { files: ["driver/page/*.cjs"], languageOptions: { globals: { jitcost: "readonly" } } },
  { files: ["tests/e2e/suites/**/*js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/e2e/suites/**/*.js"], languageOptions: { sourceType: "script" } },
  {
    files: ["driver/page/*.js", "docs/**/*.js"],
    languageOptions: {
      sourceType: "script",
      globals: { ...globals.browser, jitcost: "writable", BenchmarkSuite: "readonly" },
    },
  },
];
