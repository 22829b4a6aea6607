/** Guesses whether a command prints a log, whose noise can be folded, or text that the model asked to see. */

/** Commands that print a file or a part of one, wherever they stand in a pipeline. */
const SELECTS_TEXT =
  /^(?:[ef]?grep|rg|sed(?!.* (?:-i|--in-place))|awk|jq|diff|git\b.* (?:diff|show|log|blame|grep|cat-file)|make\b.* -n)(?: |$)/;
/** Commands that print a file if they start a pipeline. */
const PRINTS_FILE =
  /^(?:[bgx]?z?cat|head|tail|nl|tac|less|more|bat|cut|sort|uniq|paste|strings|iconv|xxd|od|curl)\b(?!.*(?<!2)>(?!&))/;
/** Commands that print a file by way of another program or machine. */
const HAS_FILE_PRINTED = /^(?:xargs|find|ssh|docker|podman|kubectl)\b.* ["']?(?:cat|head|tail|grep|sed -n)\b/;
/** A file given as input, as in `tr a b < file`, `done < file` and `$(< file)`. */
const TAKES_FILE = /(?:^|\s)< ?(?!\/dev\/null)[\w"'$./~]/;
/** An interpreter whose script is in the command, so the model chose all that it prints. */
const INLINE_SCRIPT =
  /^(?:(?:uv|poetry) run |npx )?(?:python[\d.]*|node|tsx|bun|deno|ruby|perl|php)(?: -[\w=-]+)* +(?:-\w*[cep]|--eval|--print|eval|(?<=php )-r|-)(?![\w-])/;
/** Such a script often edits a file before a test run, and then shows nothing. */
const EDITS_FILE = /write_text|writeFile|["'][wa]["']\)|["']w["'],|\b(?:perl|ruby)(?: -\w+)* -[0-9lnp]*i/;
/** Commands that list files, or only go with those. No rule folds a listing, but a log is cut sooner. */
const LISTS = /^(?:ls|find|fd|tree|du|wc|git\b.* (?:status|ls-\w+|branch|tag))(?: |$)|^(?:(?:cd|echo|pwd)\b[^|]*)?$/;
const RUNS_EACH = /\bxargs\b| -exec/;
/** Quoted text, in which `<` is no redirection. */
const QUOTED = /'[^']*'|"[^"$]*"/g;
/** What may come before a program: a keyword, a variable, or a program that only starts another. */
const BEFORE_PROGRAM =
  /^(?:(?:if|do|then|else|\{|sudo|env|time|command|timeout \S+|\w+=\S*)\s+|(?:ba|z)?sh -l?c ["']?)*\\?(?:\S*\/)?/;
const RUNS_TESTS =
  /^(?!test )(?:(?:npx|p?npm|yarn|bun|node|python[\d.]*|uv|poetry|go|cargo|make|mvnw?|gradlew?) (?:\S+ ){0,3})?(?:(?:--|py|vi|unit|c)?test|jest|mocha)\b/;
/** A here-document, whose lines are text and not commands. It is read as `-`, and then the rest of its first line. */
const HERE_DOCUMENT = /<<-? *(["']?)(\w+)\1([^\n]*)\n.*?^\t*\2$/gms;

/**
 * True if `command` prints a log, and false if any part of it shows text that the model asked to see. "start" if a test
 * run comes before that part. A wrong guess only costs some tokens, or a second read.
 */
export function printsLog(command: string): boolean | "start" {
  const pipelines = command.replace(HERE_DOCUMENT, " -$3").split(/&&|\|\||(?<!\|)& |(?<!\\)[;\n(]/);
  if (pipelines.every((pipeline) => LISTS.test(programOf(pipeline)) && !RUNS_EACH.test(pipeline))) return false;
  const tests = pipelines.findIndex((pipeline) => RUNS_TESTS.test(programOf(pipeline)));
  const scriptsPrint = tests < 0 || !EDITS_FILE.test(command);
  const text = pipelines.findIndex((pipeline) => showsText(pipeline, scriptsPrint));
  return text < 0 || (tests >= 0 && tests < text && "start");
}

function showsText(pipeline: string, scriptsPrint: boolean): boolean {
  return pipeline.split("|").some((stage, index) => {
    const words = programOf(stage);
    if (HAS_FILE_PRINTED.test(words) || SELECTS_TEXT.test(words) || TAKES_FILE.test(words.replace(QUOTED, "x")))
      return true;
    return (index === 0 && PRINTS_FILE.test(words)) || (scriptsPrint && INLINE_SCRIPT.test(words));
  });
}

/** The command from its program's name on, without that program's folder. */
function programOf(command: string): string {
  return command.trim().replace(BEFORE_PROGRAM, "");
}
