import { defineConfig } from "vite";

// Addresses are relative, since the page lives under its token. Nothing is inlined, since the CSP forbids it.
export default defineConfig({
  base: "./",
  build: { assetsDir: "", assetsInlineLimit: 0, modulePreload: false, target: "es2022" },
});
