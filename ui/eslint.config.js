import js from "@eslint/js";
import typescript from "typescript-eslint";

// Traced strings must stay text, so nothing may turn a string into markup.
const markup = "/^(dangerouslySetInnerHTML|innerHTML|outerHTML|insertAdjacentHTML)$/";

export default typescript.config(js.configs.recommended, typescript.configs.strict, {
  rules: {
    eqeqeq: "error",
    "no-restricted-syntax": ["error", `Identifier[name=${markup}]`, `JSXIdentifier[name=${markup}]`],
  },
});
