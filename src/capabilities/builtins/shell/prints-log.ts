/** Guesses whether a command prints a log, whose noise can be folded, or text that the model asked to see. */

/** Commands that print a file or a part of one, wherever they stand in a pipeline. */
const SELECTS_TEXT =
  /^(?:[ef]?grep|rg|sed(?!.* (?:-i|--in-place))|awk|jq|diff|git\b.* (?:diff|show|log|blame|grep))(?: |$)/;
/** Commands that print a file if they start a pipeline. */
const PRINTS_FILE =
  /^(?:[bgx]?z?cat|head|tail|nl|tac|less|more|bat|cut|sort|uniq|paste|strings|iconv|xxd|od|curl)\b(?!.*(?<!2)>(?!&))/;
/** Commands that print a file by way of another program or machine. */
const HAS_FILE_PRINTED = /^(?:xargs|find|ssh|docker|podman|kubectl)\b.* ["']?(?:cat|head|tail|grep|sed -n)\b/;
/** What may come before a program: a keyword, a variable, a redirection, or a program that only starts another. */
const BEFORE_PROGRAM =
  /^(?:(?:if|do|then|else|\{|sudo|env|time|command|timeout \S+|\w+=\S*|< ?\S+)\s+|(?:ba|z)?sh -l?c ["']?)*\\?(?:\S*\/)?/;
const RUNS_TESTS =
  /^(?!test )(?:(?:npx|p?npm|yarn|bun|node|python[\d.]*|uv|poetry|go|cargo|make|mvnw?) (?:\S+ ){0,3})?(?:(?:--|py|vi)?test|jest)\b/;
/** A here-document, whose lines are text and not commands. The third group is the rest of the line that opens it. */
const HERE_DOCUMENT = /<<-? *(["']?)(\w+)\1([^\n]*)\n.*?^\t*\2$/gms;

/**
 * True if `command` prints a log, and false if any part of it shows text that the model asked to see. "start" if a test
 * run comes before that part. A wrong guess only costs some tokens, or a second read.
 */
export function printsLog(command: string): boolean | "start" {
  const pipelines = command.replace(HERE_DOCUMENT, "$3").split(/&&|\|\||(?<!\|)& |[;\n(]/);
  const first = pipelines.findIndex(showsText);
  if (first < 0) return true;
  return pipelines.slice(0, first).some((pipeline) => RUNS_TESTS.test(programOf(pipeline))) && "start";
}

function showsText(pipeline: string): boolean {
  return pipeline.split("|").some((stage, index) => {
    const words = programOf(stage);
    return HAS_FILE_PRINTED.test(words) || SELECTS_TEXT.test(words) || (index === 0 && PRINTS_FILE.test(words));
  });
}

/** The command from its program's name on, without that program's folder. */
function programOf(command: string): string {
  return command.trim().replace(BEFORE_PROGRAM, "");
}
