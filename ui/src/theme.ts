// Light or dark, and the colours that canvases need as values.
import { computed, effect, signal } from "@preact/signals";

const systemDark = matchMedia("(prefers-color-scheme: dark)");
export const isDark = signal(systemDark.matches);
systemDark.addEventListener("change", () => (isDark.value = systemDark.matches));
effect(() => void (document.documentElement.dataset.theme = isDark.value ? "dark" : "light"));

const HUES = [217, 158, 28, 268, 188, 330, 88, 45];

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
    strong: (hue: number, alpha = 1) => `hsl(${hue} ${dark ? "62% 58%" : "70% 50%"} / ${alpha})`,
    box: (hue: number) => `hsl(${hue} ${dark ? "40% 36%" : "72% 80%"})`,
  };
});
