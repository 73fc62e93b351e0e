// A tap on a figure enlarges it over the page. Its button, Escape or another tap closes it.
document.addEventListener("click", (event) => {
  const image = event.target.closest("article figure img, article figure a:has(> img)");
  if (!image) return;
  event.preventDefault();
  const { src, alt, naturalWidth, naturalHeight } = image.querySelector("img") ?? image;
  const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged", ariaLabel: "The figure, enlarged" });
  const close = Object.assign(document.createElement("button"), { type: "button", textContent: "Close ×" });
  const frame = Object.assign(document.createElement("div"), { tabIndex: 0 });
  frame.append(Object.assign(new Image(), { src, alt }));
  dialog.append(close, frame);
  dialog.style.setProperty("--shape", naturalWidth / naturalHeight);
  dialog.style.setProperty("--natural", `${naturalWidth}px`);
  dialog.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();
});

// The builder cannot know where the book will be read. So each install line, on the page and in a
// downloaded chapter, is pointed here at the wheel that lies beside the page.
function fromThisSite(text) {
  const wheel = document.getElementById("wheel").href.replace(/[$`!]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  return text.replace(/(flexibit\[notebooks\] @ )[^"\\]+/, (_, start) => start + wheel);
}

document.addEventListener("DOMContentLoaded", () => {
  for (const quoted of document.querySelectorAll(".highlight-bash .s2")) {
    quoted.textContent = fromThisSite(quoted.textContent);
  }
  for (const link of document.querySelectorAll('a[href*="_sources/notebooks/"][href$=".ipynb"]')) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      document.head.append(Object.assign(document.createElement("script"), { src: `${link.href}.js` }));
    });
  }
});

// The script beside each chapter's notebook calls this.
function saveChapter(name, text) {
  const file = new Blob([fromThisSite(text)], { type: "application/x-ipynb+json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click();
}

// The book writes fb.train, and the search index has flexibit.train.
if (location.pathname.endsWith("search.html") && /[?&]q=[^&]*\bfb\./.test(location.search)) {
  location.replace(location.search.replace(/\bfb\./g, "flexibit."));
}
