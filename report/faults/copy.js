// Each "Copy" button copies the block before it.
document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches?.("button.copy")) return;
  const block = button.previousElementSibling;
  let copied = true;
  try {
    await navigator.clipboard.writeText(block.textContent);
  } catch {
    // Browsers keep the clipboard from pages that are served without HTTPS.
    getSelection().selectAllChildren(block);
    copied = document.execCommand("copy");
  }
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
});
