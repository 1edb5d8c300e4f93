import { all } from "./dom.js";

const MESSAGE_MS = 2000;

export function enableCopyButtons(): void {
  for (const button of all("button.copy")) {
    button.hidden = false;
    button.addEventListener("click", async () => {
      button.textContent = (await copy(button.previousElementSibling!)) ? "Copied" : "Selected";
      setTimeout(() => {
        button.textContent = "Copy";
      }, MESSAGE_MS);
    });
  }
}

/** A page that is served over plain HTTP has no clipboard. There the text is only selected. */
async function copy(code: Element): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    return true;
  } catch {
    getSelection()?.selectAllChildren(code);
    return false;
  }
}
