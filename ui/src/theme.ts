// Light or dark, and the colours that canvases need as values.
import { computed, effect, signal } from "@preact/signals";

const systemDark = matchMedia("(prefers-color-scheme: dark)");
export const isDark = signal(systemDark.matches);
systemDark.addEventListener("change", () => (isDark.value = systemDark.matches));
effect(() => void (document.documentElement.dataset.theme = isDark.value ? "dark" : "light"));

/** In OKLCH, where all hues of one lightness look equally bright. */
const HUES = [260, 160, 58, 305, 210, 350, 128, 88];
export const RED = 25;
export const AMBER = 75;

export const hueAt = (index: number) => HUES[index % HUES.length] ?? 0;

export function hueOfName(name: string) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 16777619) >>> 0;
  return hueAt(hash % 251) + ((hash >>> 8) % 31) - 15;
}

export const palette = computed(() => {
  const dark = isDark.value;
  return {
    text: dark ? "#e6e8ec" : "#1b1f27",
    faint: dark ? "#9aa1ae" : "#626b7a",
    grid: dark ? "#ffffff12" : "#0000000e",
    strong: (hue: number, alpha = 1) => `oklch(${dark ? "0.7 0.13" : "0.65 0.15"} ${hue} / ${alpha})`,
    box: (hue: number) => `oklch(${dark ? "0.48 0.1" : "0.87 0.08"} ${hue})`,
  };
});
