// A tap on a figure enlarges it over the page, where it can be scrolled. Another closes it.
document.addEventListener("click", (event) => {
  const image = event.target.closest("article figure img");
  if (!image) return;
  event.preventDefault();
  const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged" });
  dialog.append(Object.assign(new Image(), { src: image.src, alt: image.alt }));
  dialog.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();
});

// The book writes fb.train, and the search index has flexibit.train.
if (location.pathname.endsWith("search.html") && /[?&]q=[^&]*\bfb\./.test(location.search)) {
  location.replace(location.search.replace(/\bfb\./g, "flexibit."));
}
