// Functions that run inside the report's page, and list what a reader could not read there.

/** Text whose contrast with its background is under 4.5:1, by the formula of WCAG 2. */
export function lowContrast() {
  const luminance = (colour: string) => {
    const [r, g, b] = colour.match(/[\d.]+/g).map((value) => {
      const share = Number(value) / 255;
      return share <= 0.04045 ? share / 12.92 : ((share + 0.055) / 1.055) ** 2.4;
    });
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const background = (element: Element) => {
    if (element.matches("svg text"))
      return getComputedStyle(element.parentElement.querySelector("rect")).fill;
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? background(element.parentElement) : colour;
  };
  return [...document.querySelectorAll("body *")].flatMap((element) => {
    const hasText = [...element.childNodes].some((node) => node.nodeValue?.trim());
    if (!hasText || !element.checkVisibility() || element.matches(":disabled")) return [];
    const style = getComputedStyle(element);
    const colours = [element.matches("svg text") ? style.fill : style.color, background(element)];
    const [dark, light] = colours.map(luminance).sort((a, b) => a - b);
    const ratio = (light + 0.05) / (dark + 0.05);
    return ratio < 4.5 ? [`${element.textContent}: ${ratio.toFixed(1)}`] : [];
  });
}

export function layoutFaults() {
  const visible = (selector: string) =>
    [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
  const box = (element: Element) => element.getBoundingClientRect();
  const faults: string[] = [];
  for (const element of visible("html, #timeline .card, #resources .card, #tasks .card, details"))
    if (element.scrollWidth > element.clientWidth)
      faults.push(`scrolls sideways: ${element.closest("section")?.id}`);
  const labels = visible(".axis div small");
  if (labels.length < 2) faults.push("the axis has under two labels");
  for (const [i, label] of labels.entries())
    if (i > 0 && box(label).left < box(labels[i - 1]).right)
      faults.push(`overprinted: ${label.textContent}`);
  for (const chart of visible(".lane svg"))
    if (box(chart).width < 280) faults.push(`a chart is ${box(chart).width} px wide`);
  for (const text of visible("#graph text")) {
    const size = Number(text.getAttribute("font-size")) * text.getScreenCTM().a;
    if (size < 11) faults.push(`graph text of ${size} px`);
  }
  for (const name of visible(".lane > b, #resources tbody th, #rows td:first-child")) {
    const range = document.createRange();
    range.selectNodeContents(name);
    const lines = new Set([...range.getClientRects()].map(({ top }) => top)).size;
    if (lines > (innerWidth > 1000 ? 1 : 2)) faults.push(`on ${lines} lines: ${name.textContent}`);
  }
  return faults;
}
