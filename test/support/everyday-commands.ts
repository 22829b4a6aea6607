/** Commands as a model writes them, for comparing an emulated shell with bash. Each starts with `EVERYDAY_FILES`. */
export const EVERYDAY_FILES = {
  "a.txt": "one\ntwo\nthree\n",
  "é.txt": "héllo wörld\n日本語 ✓\n",
  "crlf.txt": "a\r\nb\r\n",
  "data.csv": "name,n\nZoë,2\nbob,10\nann,1\n",
  "data.json": '{"name":"Zoë","list":[1,2,3]}\n',
  "src/x.js": "const x = 1;\n",
  "src/y z.js": "const y = 2;\n",
  "bytes.bin": Buffer.from([0xff, 0xfe, 0x41, 0x80, 0x0a, 0xc3, 0x28]),
  "latin1.txt": Buffer.from("caf\xe9\nthé\n", "latin1"),
};

export const EVERYDAY_COMMANDS = String.raw`
cat a.txt | for i in 1; do cat; done > out
cat a.txt | for ((i = 0; i < 2; i++)); do read x; echo $x; done > out
cat a.txt | if true; then cat; fi > out
cat a.txt | case x in x) cat;; esac > out
cat a.txt | until ! read x; do echo $x; done > out
cat a.txt | while read x; do echo "<$x>"; done > out
cat a.txt | { read x; cat; } > out
cat a.txt | (read x; cat) > out
f() { cat; }; cat a.txt | f > out
cat a.txt | eval 'cat' > out
cat a.txt | bash -c 'cat' > out
eval 'cat a.txt | for i in 1; do cat; done > out'
bash -c 'cat a.txt | for i in 1; do cat; done > out'
echo 'cat a.txt | for i in 1; do cat; done > out' > s.sh; source s.sh
echo 'cat a.txt | for i in 1; do cat; done > out' > s.sh; chmod +x s.sh; ./s.sh
echo "$(cat a.txt | for i in 1; do cat; done)" > out
for i in 1; do cat; done < a.txt > out
if true; then cat; fi < a.txt > out
case x in x) cat;; esac < a.txt > out
cat a.txt | echo "$(cat)" > out
cat a.txt | { x=$(cat); echo "$x"; } > out
ln -s a.txt link; echo new > link; cat a.txt; test -L link
ln -s a.txt link; echo new >> link; cat a.txt; test -L link
ln -s a.txt link; echo new | tee link; cat a.txt
ln -s a.txt link; cp data.csv link; cat a.txt
ln -s later link; echo new > link; cat later
ln -s src link; echo new > link/n.js; cat src/n.js
ln -s src link; mkdir link/d; mv a.txt link/d/; rm link/x.js; ls src src/d
ln a.txt hard && echo new >> hard && cat a.txt
while read -r x; do echo "$x"; done < é.txt > out
cat é.txt | while IFS= read -r x; do echo "$x!"; done | cat
read a b < é.txt; echo "$b" > out; echo ${"$"}{#a}
read -a w < é.txt; echo "${"$"}{w[1]}" > out
read < é.txt; echo "$REPLY" > out
read x <<< "é"; echo "$x" > out
mapfile -t l < é.txt; printf '%s\n' "${"$"}{l[@]}" > out
while IFS=, read n v; do echo "$v→$n"; done < data.csv > out
ls | while read f; do test -e "$f" || echo "no $f"; done
find . -name '*.txt' -print0 | while read -d '' f; do cp "$f" "$f.bak"; done
x=$(cat é.txt); echo "$x" > out; echo ${"$"}{#x}
echo "$(< é.txt)" > out
echo 'Ã©' > out
printf '\xc3\xa9\n' > out
printf '\303\251\n' > out
printf '%5s|%-5s|%03d\n' a b 7
echo -e 'a\tb\u00e9' > out
cat <<< 'é ✓' > out
{ echo é; cat é.txt; } > out
(echo ✓; head -1 é.txt) | cat > out
for f in é.txt a.txt; do echo "— $f"; cat "$f"; done > out
echo é >> é.txt
cat bytes.bin > out
cat bytes.bin | cat > out
head -c 3 bytes.bin > out; tail -c 2 bytes.bin >> out
base64 bytes.bin | base64 -d > out
gzip -c bytes.bin | gunzip > out
tar cf /tmp/everyday-$$.tar src é.txt; mkdir o; tar xf /tmp/everyday-$$.tar -C o; rm /tmp/everyday-$$.tar
sed -i 's/caf/CAF/' latin1.txt
sed 's/caf/CAF/' latin1.txt > out
grep -a caf latin1.txt > out
sort latin1.txt > out
awk '{ print }' latin1.txt > out
head -1 latin1.txt > out
sed -i 's/héllo/salut/' é.txt
sed -i.bak 's/one/1/' a.txt
sed -i '2d' a.txt crlf.txt
sed -i -e '1i top' -e '$a end' a.txt
sed -n '2,3p' a.txt
sed -E 's/(o)(.)/\2\1/g' a.txt
sed -i 's/a/A/' crlf.txt
chmod +x a.txt; sed -i s/one/1/ a.txt; test -x a.txt
chmod +x a.txt; echo new > a.txt; test -x a.txt
chmod +x a.txt; echo new >> a.txt; test -x a.txt
awk -F, 'NR > 1 { s += $2; print $1 } END { print s }' data.csv > out
awk -F, '{ print $1 > "names" }' data.csv
sort -t, -k2 -n data.csv
sort -o a.txt a.txt
sort a.txt > a.txt
cut -d, -f1 data.csv | tr a-z A-Z > out
tr -d '\r' < crlf.txt > out
tail -n +2 data.csv | sort -f | uniq
uniq a.txt out
jq '.name = "é" + .name' data.json > out
jq -r '.list[]' data.json | xargs -n1 echo n
grep -rn const src | sort
grep -c o a.txt; grep -o 'ö.' é.txt > out
grep -v two a.txt > t && mv t a.txt
wc -l < a.txt; wc -c < é.txt
diff a.txt crlf.txt > /dev/null; echo $?
paste -d, a.txt a.txt; tac a.txt; rev a.txt; nl a.txt
find src -name '*.js' -exec sed -i s/const/let/ {} +
find src -name '*.js' -print0 | xargs -0 sed -i s/const/let/
find src -name 'x*' -delete
for f in src/*.js; do mv "$f" "${"$"}{f%.js}.ts"; done
mkdir -p d/{a,b}; cp -r src d/a; cp src/* d/b; mv d e
cp -r src/. copy
cp -n a.txt data.csv; mv -n crlf.txt data.json
mv a.txt a.txt; cat a.txt
mv src src/inner; ls src
cp a.txt a.txt; cat a.txt
mv src a.txt; cat a.txt
mv a.txt crlf.txt data.csv
mkdir -p d/src; echo keep > d/src/x.js; mv src d
cp a.txt missing/b.txt
mv a.txt missing/
echo a > missing/b.txt
echo a > a.txt/b
echo a > src
rm src
rm -rf "$unset"; rm -r "$unset"
rm -rf .
mv "$unset" /tmp/everyday-nothing
cp src/x.js "$unset"
find "$unset" -delete
f() if true; then cat; fi; cat a.txt | f > out
echo 'cat > out' > s.sh; cat a.txt | . ./s.sh
v=x; read $v < é.txt; builtin read y < é.txt; echo "$x$y" > out
cat a.txt | cp /dev/stdin data.csv
cat a.txt | sort /dev/stdin > out
rmdir src
touch a.txt new; cat a.txt
> a.txt
set -o noclobber; echo new > a.txt
exec 3> out; echo é >&3; echo b >&3; exec 3>&-
exec > out; echo é; cat a.txt
cat missing a.txt > out 2>/dev/null; echo $?
echo a > one > two
echo é | tee -a a.txt out > /dev/null
diff <(sort a.txt) <(sort a.txt) && cat <(echo é) > out
set -e; false; echo no > out
set -o pipefail; false | true; echo $?
(cd src && ls); echo a > out & wait
split -l 2 a.txt part
(head -n 1; sort) < data.csv > a.txt
cat a.txt | { cat; read x; }
{ read x; head -1 data.csv; sort; } < a.txt
read -n 2 x < é.txt && echo $x
read -n 2 x < a.txt && echo $x
awk '{ print > FILENAME ".out" }' a.txt
awk -F, '{ print $2 >> $1".n" }' data.csv
awk '{ print > (FILENAME ".out") }' a.txt
awk -F, '$2 > 1 { print $1 " > " $2 > "out"; print ($2 > 5 ? "big" : "small") }' data.csv
{ echo a; echo b >&2; echo c; } 2>&1
(echo é >&2; cat é.txt; echo ✓ >&2; echo d) > out 2>&1
for i in 1 2; do echo e$i >&2; echo o$i; done 2>&1 | tail -n 3
{ echo a >&2; echo b; echo c >&2; } |& cat
{ echo a >&2; x=$(echo b; echo c); echo "$x"; echo d > one; { echo e >&2; } 2> two; } &> out
{ { echo a >&2; cat é.txt; } | head -1; echo c; false | true; echo ${"$"}{PIPESTATUS[0]}; } 2>&1
f() { echo a >&2; echo "$1"; return 3; }; f b 2>&1; echo $?; f c 2> out
bash -c 'echo a >&2; echo b' 2>&1; eval 'echo c >&2; echo d' 2>&1
echo 'echo a >&2; echo b' > s.sh; chmod +x s.sh; ./s.sh 2>&1 | cat; . ./s.sh 2>&1; sh s.sh 2>&1; ./s.sh
cat a.txt missing é.txt 2>&1 | tail -n 4
ls a.txt missing 2>&1 | tail -n 1
grep o missing a.txt 2>&1 | tail -n 2; grep o a.txt missing 2>&1 | head -n 2
grep o a.txt missing data.csv > out 2>&1 || { tail -n 1 out >&2; false; }
ln -s a.txt link; sed -i s/one/1/ link
while read x; do cat; done < a.txt
cat a.txt | while read x; do y=$(head -n 1); echo "$x $y"; done
f() { cut -d , -f 1; }; for i in 1 2; do f; done < data.csv
while read l; do echo "$l" | tr a-z A-Z; grep -c 1 data.csv; cat < crlf.txt; head -n 1 "é.txt"; done < a.txt
cat a.txt | if false; then cat; else sort; fi
set -e; { cat a.txt | grep -q z || echo no; echo a | grep z; echo never; } 2>&1 | cat
seq 2 | xargs -n1 sh -c 'echo e$0 >&2; echo o$0' 2>&1; echo a.txt | xargs cat 2>&1
timeout 9 bash -c 'echo a >&2; echo b' 2>&1; env sh -c 'echo c >&2; echo d' 2>&1
trap 'echo bye > out' EXIT && echo hi
env A=1 sh -c 'echo $A'
env A=1 bash -c 'echo $A'; echo "[$A]"
A=1 sh -c 'echo $A'
export A=1; sh -c 'echo $A'; echo x | xargs sh -c 'echo $A'; timeout 5 sh -c 'echo $A'
A=1; sh -c 'echo "[$A]"'
env A=1 printenv A; env A=1 awk 'BEGIN { print ENVIRON["A"] }'; env A=1 jq -n env.A
export A=1; env -u A sh -c 'echo "[$A]"'; env -i sh -c 'echo "[$A]"'
echo 'echo $A' > s.sh; chmod +x s.sh; env A=1 ./s.sh; A=2 ./s.sh; env A=3 bash s.sh
A=1 timeout 5 sh -c 'echo $A'; echo x | A=2 xargs sh -c 'echo $A'
export A=1; find a.txt -exec sh -c 'echo $A $0' {} \;
sort missing a.txt 2>&1 | cut -c1-5
diff a.txt missing 2>&1 | cut -c1-5
cp -v missing a.txt src 2>&1 | cut -c1-3
rm -v missing a.txt 2>&1 | cut -c1-3
cat a.txt | sh -c 'read x; cat'
exec < a.txt; cat; cat
while read l; do grep -e o a.txt; done < a.txt
while read l; do wc -l "$l" 2>/dev/null; jq -r .name data.json; done < a.txt
sort -t, -k2,2nr data.csv
sort -u -f data.csv; sort -V a.txt
printf '10K\n2M\n3\n' | sort -h
awk -F, 'NR>1{printf "%-6s %5.2f\n", $1, $2/3}' data.csv | tail -2
awk 'NR==FNR{s[$0];next} !($0 in s)' a.txt data.csv
awk -v OFS='\t' -F, '{$1=toupper($1)}1' data.csv | tail -2
awk '/one/,/two/' a.txt; awk '{gsub(/o/,"0"); print length($0), $0}' a.txt
awk 'BEGIN{while((getline l < "a.txt")>0) n++; print n; print 1e6, 0.1+0.2, 7/2, int(-3.5)}'
sed ':a;N;$!ba;s/\n/,/g' a.txt
sed -i '/two/a\  added' a.txt
sed -i '/two/c\changed' a.txt
sed -i '1r data.json' a.txt
sed 's/\bone\b/1/;s/t\+/T/2;y/e/E/' a.txt
sed -i 's|const|// &|' src/*.js
grep -A1 -n one a.txt; grep -B1 three a.txt; grep -w -E 'one|tw' a.txt
grep -F -x -f a.txt a.txt; grep -q zzz a.txt; echo $?
grep -c '' a.txt data.csv; grep -h -m1 . a.txt data.csv
grep 'one\|two' a.txt; grep -i 'ZOË' data.csv
find . -type f -name '*.txt' -not -name 'é*' | sort
find . -maxdepth 1 -type d | sort; find . -size +20c -type f | sort
find . -path ./src -prune -o -name '*.json' -print
find src -type f -printf '%f %s\n' | sort
find . -empty; find . -newer a.txt -name nothing; find . -iname 'DATA.*' | sort
tr -s 'e' < a.txt; tr '[:lower:]' '[:upper:]' < a.txt; tr -cd 'a-n\n' < a.txt
comm -12 <(sort a.txt) <(echo one); join -t, <(echo a,1) <(echo a,2)
paste -sd+ a.txt; seq -s, 1 2 7; seq -w 8 10
diff -u a.txt <(sed s/two/2/ a.txt) | tail -n +3
sed s/two/2/ a.txt > b; diff a.txt b
jq -c '.list | map(. * 2) | add' data.json; jq -r 'to_entries[] | "\(.key)"' data.json
jq --arg v 2 '.v = $v | del(.list)' data.json > t && mv t data.json
jq -e .missing data.json; echo $?; jq -s length data.json data.json; jq -r '.list | @csv' data.json
echo '{"id":12345678901234567890,"f":1.0}' | jq -c .id | cut -c1-15
jq -S . data.json; jq -R . a.txt | jq -sc .
x=a/b/c.tar.gz; echo ${"$"}{x##*/} ${"$"}{x%%.*} ${"$"}{x/b/B} ${"$"}{x:2:3} ${"$"}{x^^} ${"$"}{#x} ${"$"}{y:-d}
declare -A m=([a]=1); m[b]=2; for k in a b; do echo $k=${"$"}{m[$k]}; done; a=(1 2 3); echo ${"$"}{a[@]:1} ${"$"}{#a[@]}
echo $((7/2)) $((2**40)) $((16#ff)); expr 3 + 4; echo {1..3}{a,b}
[[ abc =~ ^a(.)c$ ]] && echo ${"$"}{BASH_REMATCH[1]}
date -u -d '2024-01-31' +%F; date -u -d @86400 +%Y-%m-%dT%H:%M:%SZ
basename src/x.js .js; dirname src/x.js; stat -c '%s %n' a.txt
md5sum a.txt; sha256sum a.txt > sums; sha256sum -c sums
ls -1 src; ls -d */; ls -R src; ls -A | wc -l
ls *.nothing 2>/dev/null || echo none; shopt -s globstar; echo **/*.js
ls src | xargs -d '\n' -I% cp src/% %.bak
printf '%s\n' b a | tee t | sort; printf '%q\n' 'a b'; printf '%.2f\n' 2.675
cat -n a.txt; cat -A crlf.txt
touch -d '2020-01-01' a.txt; find . -name a.txt -mtime +100
set -euo pipefail; x=$(grep -c zzz a.txt || true); echo $x; echo $nope
while getopts a: o -a 1; do echo $o $OPTARG; done
cd src; pushd .. >/dev/null; ls a.txt; popd > /dev/null; cd - >/dev/null; ls a.txt
gzip -k a.txt; zcat a.txt.gz; rm a.txt.gz
echo -n é | base64; echo w6k= | base64 -d; echo
fold -w 2 a.txt; expand -t2 <<< $'a\tb'
IFS=, read -ra p <<< "a,b,,c"; echo ${"$"}{#p[@]}; printf -v z '%03d' 5; echo $z
find . -name '*.txt' | xargs grep -l one
sort -t, -k2 -n -r data.csv | head -1 | cut -d, -f1
split -l 1 -d a.txt p_; ls p_*
echo */; for d in */; do echo $d; done; echo src/*/ ./*/
ls -d src/; ls -d src
grep -r const ./.
awk -v FS=, '{print $2}' data.csv; awk -v ORS=' ' 1 a.txt
awk -vOFS=: '{print $1,$1}' a.txt; awk -vx=1 'BEGIN{print x}'
awk -F, 'BEGIN{OFS="\t"} {NF=1; print}' data.csv;  awk -F'[,o]' '{print NF}' data.csv
awk -F, '$2>5{print $1}' data.csv | tail -1; awk '{n=split($0,a,""); print n}' a.txt; awk 'END{print $0, NR}' a.txt
awk '{sub(/o/,"[&]")}1' a.txt; awk '!s[$0]++' a.txt a.txt; awk 'match($0,/w./){print RSTART,RLENGTH}' a.txt
jq '.name.x' data.json; echo $?
jq '.list.x' data.json; echo $?
echo '{"id":12345678901234567890}' | jq .id | cut -c1-17
sed 's/o/\n/' a.txt; sed 's/O/x/I' a.txt; sed -n '$=' a.txt; sed '0,/e/s//E/' a.txt; sed -n '1~2p' a.txt
sed 's/[[:space:]]*$//' crlf.txt | wc -c; sed 's/\r$//' crlf.txt | wc -c
sed '/one/{n;d}' a.txt; sed -n '/two/{p;q}' a.txt; sed 'G' a.txt; sed '1!G;h;$!d' a.txt
sed -i '/two/i\  a\n  b' a.txt
sed 's/x*/-/g' a.txt; sed 's/^/a+b? /;s/a+b/c/' a.txt; sed 's/o\{1,\}/(&)/' a.txt
tr a-c x < a.txt; echo abc | tr -d '[:alpha:]'; echo 'a  b' | tr -s ' ' '\n'
cut -d: -f2 a.txt; cut -d, -f2,1 data.csv; cut -c2- é.txt | tail -c 4
sort -k2 -t, data.csv; printf '1.5\n-2\n10\n' | sort -n; printf 'a 2\na 1\nb 1\n' | sort -u -k1,1
uniq -d <<< $'a\na\nb'; uniq -i <<< $'a\nA'
find . -type f -regex '.*\.js' | sort; find src/ -name 'x*'
echo "a  b" | { read x y; echo "$x|$y"; }; x='a  b'; echo $x "$x"; echo ~ | grep -c /
x=1; (x=2); echo $x; echo a | read y; echo "[$y]"; echo $(exit 3) $?
grep -o '[0-9]\+' data.csv; grep -E '^[[:alpha:]]{3}$' a.txt; grep -vc o a.txt; grep -e one -e two a.txt
mkdir d; rm -r */; ls
grep -r const; grep -rn -e const
grep -r const . | sort; grep -rl const src/ | sort; grep -r const src/x.js; grep -rh const ./ | sort
grep -rl const . | grep -v '^./src/y'
jq -nc '[{a:1,b:2},{a:1,b:1},{a:0,b:5}] | sort_by(.a, .b), group_by(.a, .b), unique_by(.a), max_by(.a, .b), sort_by(-.b)[0]'
jq -nc '{min: 1, add: [2, 3]} | {min, add}, {a: .add | max, min}, "\(.["min"]) \(.no // "add")", .add[1:]' # keys (
sort data.csv; LC_ALL=C sort -r data.csv; printf '%s\n' b _ A é -a B 10 9 | sort
echo '["b","A","a","B"]' | jq -c 'sort, min, "B" < "a", group_by(.), (map({(.): 1}) | add | add, map(. + 1))'
jq -c 'def f($n): . * $n; .list |= map(f(2)) | .list | map([.] | map(f(3))), ([1, null] | add), ([] | add)' data.json
jq -c '{keys: keys, min: .list | min} | .min, with_entries(select(.key | test("K"; "i")))' data.json
echo '12ms -2.5 a,b' | awk '{ printf "%.1f %d%% %s %d\n", $1, $2, $3, split($3, p, /,/); print sprintf("%i", $2) }'
echo -2.5 | awk '{ printf("%*d|%s\n", 4, $1 > 0 ? 1 : $1, sprintf("%d", $1)); printf "%d\n", $1 > "/dev/stdout" }'
echo '[3,1,3]' | jq -c --arg a b 'unique, {unique: "unique"}'
awk '{ print int(-length($0) / 2), int("3x"), int(-0.5), "int(" }' a.txt
find . -regex '.*\.\(js\|csv\)' | sort
rm -v a.txt missing 2>&1 | cut -c1-3
cut -d, -f2 a.txt data.csv é.txt; cat é.txt | cut -d ' ' -f 2
printf 'a b\n\nc\n' | xargs -I{} echo "<{}>"
export A="it's \$x"; seq 2 | xargs -n1 sh -c 'A=$A$0; export A; env sh -c "echo \$A"'
sed '1i\top' a.txt; sed '$a\end' a.txt; sed '/two/c\new' a.txt
echo 'echo $A; A=2; timeout 5 sh -c "echo \$A"' > s.sh; chmod +x s.sh; env A=1 ./s.sh
set -e; ls -d nothing*/ || echo none; ls -d nothing*/; echo never
set -e; read x < /dev/null || echo no; echo end
set -e; { false; } || echo no; f() { false; echo in; }; f || echo x; (false) || echo y; echo end
set -e; echo a | grep "$(echo z)" || echo no; echo end
while read f; do sh -c "wc -l $f" 2>/dev/null; eval "echo $f"; done < a.txt
sed '1i\use strict' a.txt
for d in "$PWD"/*/; do basename "$d"; done
jq -c '.list[0] + 2 * 3 - 8 / 4 - 1, -.list[1] + 5 % 2, .no + .no, .no // 1 + 1, {a: 1} + {b: [.list[] * 2]}, .list[1 + 0:]' data.json
jq -c '[.[][]?], (try (.name + 1) catch "e"), reduce .list[] as $x (0; . + $x), if .no then 1 else 2 end * 2 + 1, .no[0]' data.json
jq -c '.list[] |= . + 1 | del(.list[0]) | .list | join("-"), contains([3]), flatten, (.[0] / 2 | floor), @tsv' data.json
jq -nc '[null, false, -1, 2, "10", [1], [2], {a: 1}] as $v | $v[] as $a | $v | map([. < $a, . <= $a, . > $a, . >= $a])'
jq -nc '[{v: "10"}, {v: 2}, {}] | map(select(.v > 5)), map(select(.v < -1)), map(select(.v >= 1 + 1 and .v <= 5))'
jq -c '.list -= [1] | .list[] *= 2 | .list[0] += .list[1] | .n += 1 | .name += "!" | .no //= 2 | .f += false' data.json
jq -c '.a.b.c = 1 | .d[0]["e-f"] += 1 | .g.h |= 2 | .[.name].i = 3 | del(.list[.g.h - 1]) | del(.name)' data.json
jq -c 'reduce .list[] as $x ({}; .["k\($x % 2)"].sum += $x), (.no += .list == [] | .no)' data.json
echo -2.5 12ms | awk -v f='%d %.1f%% %s\n' '{ printf f, $1, $2, $2; g[1] = "%*d|"; print sprintf(g[++i], 4, $1), i }'
echo 'printf -2.5, b' | awk '/printf .*, b/ { printf "%" 4 "d %s\n", $2, "printf x, y" }'
printf 'a.txt\ndata.csv\n' | while read f; do head -n 1 $f; cat "$f" | wc -l; done; o=; cat a.txt | { read x; cat $o; }
grep -A1 -e two -e bob a.txt data.csv; grep -n -A2 o a.txt; grep -rn -C1 const src | sort; egrep -B1 'ee|nn' a.txt data.csv
grep -rhl const . | sort; grep -rhL const src/ a.txt; fgrep -r const | sort
`
  .trim()
  .split("\n");

/** More that the emulated shell would get wrong, and refuses. */
export const REFUSED_COMMANDS = String.raw`
c=cat; cat a.txt | { $c; $c; }
cat a.txt | { command cat; command cat; }
cat a.txt | { sh -c cat; eval cat; }
cat a.txt | { grep -e one; fold -w 2; }
cat a.txt | sh -c 'cat; cat'
echo 'while read x; do cat; done' > s.sh; chmod +x s.sh; cat a.txt | ./s.sh
cat a.txt | { timeout 5 cat; env A=1 sha1sum; }
sed -i 's/.*/\U&/' a.txt
sed -i '1,2c\new' a.txt
jq '.missing | map(.a)' data.json
jq '[.name, 1] | add' data.json
jq '.name | keys' data.json
jq 'def each(f): map(f); .list | each(. + 1)' data.json
awk '{ print > "/dev/stderr" }' a.txt
jq '.list | test("1")' data.json
awk -v RS= '{ print NF }' a.txt
echo "'a b' c" | xargs -n1 echo
tail -c +3 a.txt
jq '.name + 1' data.json
jq '{total: (1 + .missing * 2)}' data.json
jq '.name += 1' data.json
jq '.missing -= 1' data.json
jq '(.list[] | select(. > 1)) |= 0' data.json
jq 'del(.list[] | select(. > 1))' data.json
jq 'del(.name, .list)' data.json
jq 'del(.list[])' data.json
jq '.missing[].a' data.json
jq '.[0]' data.json
jq '.name | floor' data.json
jq '.missing | join(",")' data.json
o=; cat a.txt | { cat $o; cat $o; }
o=-1; { head $o && sort; } < a.txt
grep -h -A1 o a.txt data.csv
jq -a .name data.json
find src -name 'x*' -exec cp {} {}.bak \;
`
  .trim()
  .split("\n");
