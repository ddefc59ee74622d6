// The viewer's language, theme and time zone, which the browser remembers.

/** The first of each is the default. */
export const CHOICES = {
  language: navigator.language.startsWith("zh") ? ["zh-CN", "en"] : ["en", "zh-CN"],
  theme: ["system", "light", "dark"],
  zone: ["local", "UTC"],
};

/** @typedef {keyof typeof CHOICES} Preference */

export const preferences = { language: read("language"), theme: read("theme"), zone: read("zone") };

/** @param {Preference} name @param {string} value */
export function prefer(name, value) {
  preferences[name] = value;
  localStorage.setItem(`laterq.${name}`, value);
  apply();
}

/** @param {Preference} name */
function read(name) {
  const stored = localStorage.getItem(`laterq.${name}`);
  return CHOICES[name].find((choice) => choice === stored) ?? CHOICES[name][0];
}

function apply() {
  document.documentElement.lang = preferences.language;
  document.documentElement.dataset.theme = preferences.theme;
}

apply();
