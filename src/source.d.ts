// scripts/embedded.mjs resolves these imports when the package is built.

/** The text of the module with all that it imports, as an ES module. */
declare module "*.js?source" {
  const source: string;
  export default source;
}

/** The same as minified CommonJS, for `new Worker(source, { eval: true })`. */
declare module "*.js?worker" {
  const source: string;
  export default source;
}

/** The browser page as one document, and its content security policy. */
declare module "*.html?page" {
  const page: { html: string; policy: string };
  export default page;
}
