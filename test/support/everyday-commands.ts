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
`
  .trim()
  .split("\n");
