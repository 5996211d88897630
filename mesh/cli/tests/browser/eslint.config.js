import js from "@eslint/js";
import typescript from "typescript-eslint";

// Node's test runner awaits these itself.
const allowForKnownSafeCalls = [{ from: "package", package: "node:test", name: ["describe", "it"] }];

export default [
  js.configs.recommended,
  ...typescript.configs.recommendedTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/no-floating-promises": ["error", { allowForKnownSafeCalls }] },
  },
];
