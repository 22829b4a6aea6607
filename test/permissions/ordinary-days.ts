/** Days of work as a model types them: explore, edit, install, test, lint, commit. They are model-written. */
const commit = (message) => `git commit -m "$(cat <<'EOF'\n${message}\nEOF\n)"`;
const lines = (text) => text.trim().split(/\n\s*/);

export const DAY_FILES = Object.fromEntries(
  lines(`
    README.md package.json tsconfig.json src/index.ts src/cart.ts src/cart.test.ts packages/api/package.json
    node_modules/.bin/tsc node_modules/.bin/vitest node_modules/.bin/jest node_modules/.bin/eslint
    node_modules/.bin/prettier node_modules/.bin/biome node_modules/.bin/tsx scripts/seed.ts
    pyproject.toml requirements.txt requirements-dev.txt shop/cart.py tests/test_cart.py manage.py Makefile
    .venv/bin/activate .venv/bin/python .venv/bin/pip .venv/bin/pytest .venv/bin/ruff
    go.mod main.go internal/cart/cart.go cmd/server/main.go Cargo.toml src/lib.rs crates/core/Cargo.toml
  `)
    .flatMap((line) => line.split(" "))
    .map((path) => [path, ""]),
);

export const DAYS = {
  "Node, npm": [
    ...lines(`
      ls -la && cat package.json
      git log --oneline -10 && git status
      node --version && npm --version
      find src -type f -name "*.ts" | head -50
      npm install 2>&1 | tail -5
      npm test 2>&1 | tail -40
      npx vitest run src/cart.test.ts --reporter=verbose
      npx tsc --noEmit
      npm install --save-dev @types/node
      npx tsc --noEmit -p tsconfig.json 2>&1 | head -30
      npx eslint src --ext .ts
      npx prettier --write src/cart.ts
      npm run lint && npm run build
      npm run test:unit -- --coverage
      git diff --stat
      git add src/cart.ts package.json
    `),
    commit("Fix the cart's rounding"),
  ],
  "Node, pnpm": lines(`
    cat package.json | jq .scripts
    rg -n "applyDiscount" --type ts
    pnpm --version
    pnpm install --frozen-lockfile
    pnpm test
    pnpm --filter api test
    pnpm vitest run -t "applies a discount"
    pnpm add -D msw
    pnpm typecheck
    pnpm exec tsc --noEmit
    pnpm lint --fix
    pnpm run format
    npx tsx scripts/seed.ts
    cd packages/api && pnpm build 2>&1 | tail -20
    git checkout -b fix/discount
    git add -A && git commit -m "fix(api): apply discounts once"
  `),
  "Node, yarn and Jest": lines(`
    ls; git branch -a
    yarn install
    yarn test --watchAll=false 2>&1 | tail -30
    npx jest src/cart.test.ts -t total
    yarn why lodash
    yarn add date-fns
    yarn lint
    yarn tsc --noEmit
    node --test
    git stash && yarn test; git stash pop
    git add . && git commit -m "Use date-fns"
  `),
  "Python, pip": [
    ...lines(`
      ls -la && cat pyproject.toml
      grep -rn "def total" --include="*.py" .
      python --version && pip --version
      pip install -e ".[dev]" 2>&1 | tail -3
      python -m pytest -x -q
      python -m pytest tests/test_cart.py::test_total -vv --tb=short
      mkdir -p shop/pricing && touch shop/pricing/__init__.py
      PYTHONPATH=. pytest tests/ -q
      python -m ruff check .
      ruff format shop tests
      python -m mypy shop
      PYTHONPATH=. pytest --cov=shop --cov-report=term-missing
      pip list 2>/dev/null | grep -i pytest
      git diff
      git add -A
    `),
    commit("Move pricing into a package"),
  ],
  "Python, venv": lines(`
    cat requirements.txt
    python3 -m venv .venv && source .venv/bin/activate && pip install -r requirements.txt
    source .venv/bin/activate && pytest -q 2>&1 | tail -20
    .venv/bin/pip install -r requirements-dev.txt
    .venv/bin/python -m pytest tests/test_cart.py -k discount
    . .venv/bin/activate && black shop && isort shop
    .venv/bin/ruff check shop --fix
    source .venv/bin/activate && flake8 shop
    python3 -m py_compile shop/cart.py
    git status --short
    git add shop tests && git commit -m "Fix the discount"
  `),
  "Python, uv": lines(`
    head -40 pyproject.toml
    uv --version
    uv sync --all-extras
    uv run pytest -q
    uv add --dev hypothesis
    uv run python -m pytest tests -x --lf
    uv run ruff check --fix . && uv run ruff format .
    uv run mypy shop
    uv lock
    uv run pre-commit run --all-files
    git commit -am "Add property tests"
  `),
  Go: [
    ...lines(`
      ls && cat go.mod
      go version
      grep -rn "func Total" --include=*.go .
      go mod download
      go build ./...
      go test ./... 2>&1 | tail -30
      go test -run TestTotal -v ./internal/cart/
      go get github.com/google/go-cmp@latest
      go mod tidy
      go doc github.com/google/go-cmp/cmp.Diff
      go list -m all | head
      gofmt -l . && go vet ./...
      gofmt -w internal/cart/cart.go
      golangci-lint run ./...
      go test -race -count=1 -coverprofile=cover.out ./... && go tool cover -func=cover.out | tail -1
      CGO_ENABLED=0 go build ./cmd/server
      git add -A
    `),
    commit("cart: round once"),
  ],
  "Go, with a Makefile": lines(`
    cat Makefile
    go env GOPATH GOFLAGS
    go mod tidy
    make test
    go test ./internal/... -run 'TestCart/empty' -v
    goimports -w .
    make lint
    make build
    go run ./cmd/server --help
    git switch -c empty-cart && git add . && git commit -m "Handle an empty cart"
  `),
  Rust: [
    ...lines(`
      cat Cargo.toml && ls src
      cargo --version && rustc --version
      rg "fn parse" -n src
      cargo check 2>&1 | tail -30
      cargo test 2>&1 | tail -40
      cargo add thiserror
      cargo add serde --features derive
      cargo tree -i serde
      RUST_BACKTRACE=1 cargo test parse_empty -- --nocapture
      cargo clippy --all-targets --all-features -- -D warnings
      cargo fmt --all -- --check
      cargo fmt
      cargo run -- --help
      cargo doc --no-deps
      cargo update -p serde
      git add -A
    `),
    commit("Use thiserror"),
  ],
  "Rust, a workspace": lines(`
    find . -name Cargo.toml -not -path "./target/*"
    cargo metadata --no-deps --format-version 1 | jq '.packages[].name'
    cargo fetch
    cargo build --workspace
    cargo nextest run -p core
    cd crates/core && cargo test --lib -q
    cargo +nightly fmt
    cargo bench --no-run
    cargo remove log
    git diff --stat && git commit -am "Drop log"
  `),
  "Node, a monorepo": lines(`
    git status -sb; git log -5 --oneline; ls src
    cat tsconfig.json
    npm ci --no-audit --no-fund
    npm run -s test -- --run 2>&1 | tail -50
    npx --no-install tsc -p . --noEmit; echo "exit=$?"
    npm view zod version
    npm i zod@^4
    npx biome check --write src
    NODE_ENV=test npx vitest run --coverage 2>&1 | grep -E "FAIL|All files"
    npm --prefix packages/api test
    npm run build --workspace packages/api
    git add -u && git commit -m "Validate input" && git log -1 --stat
  `),
  "Python, modules": lines(`
    find . -name "*.py" -not -path "./.venv/*" | head -30
    which python && python -V
    python3 -m pip install -q -r requirements-dev.txt
    python3 -m pytest -q --no-header -p no:cacheprovider 2>&1 | tail -15
    python3 -m unittest discover -s tests -v
    python3 -m pip show pydantic | head -2
    python3 -m black --check --diff shop
    python3 -m flake8 --max-line-length 100 shop
    mypy --strict shop 2>&1 | tail
    python3 -m compileall -q shop
    git add -A; git commit -q -m "Type the cart"
  `),
  "Python, Poetry": lines(`
    poetry --version
    poetry install --no-interaction
    poetry run pytest -q
    poetry add --group dev ruff
    poetry run ruff check . --output-format=concise
    poetry check
    poetry run python manage.py test
    git commit -am "Add ruff"
  `),
  "Go, generated code": lines(`
    head -5 go.mod; go env GOVERSION
    go list ./...
    go test ./... -short -timeout 60s
    go get -u golang.org/x/sync
    go mod tidy && go build -o /dev/null ./...
    go generate ./...
    go test -bench=. -benchmem -run=^$ ./internal/cart
    test -z "$(gofmt -l .)" && echo formatted
    staticcheck ./...
    git add . && git commit -m "Use errgroup"
  `),
  "Rust, features": lines(`
    rustup show active-toolchain
    cargo build 2>&1 | grep -E "^(warning|error)" | head
    cargo test -p core --features serde -- --test-threads=1
    cargo add --dev proptest
    cargo clippy --fix --allow-dirty
    cargo t
    RUSTFLAGS="-D warnings" cargo check --all-targets
    cargo fmt --check
    git add Cargo.toml src && git commit -m "Add property tests"
  `),
  "Node, a React app": [
    ...lines(`
      ls && cat package.json | head -40
      git status --short && git branch --show-current
      rg -n "useCart" src --type ts
      npm ci 2>&1 | tail -5
      npm test -- --watchAll=false 2>&1 | tail -30
      npm install --save-dev @testing-library/user-event@^14
      mkdir -p src/hooks && touch src/hooks/useCart.ts src/hooks/index.ts
      npx jest src/cart.test.ts -t "GET /cart returns the items" --no-coverage
      npx tsc --noEmit -p tsconfig.json
      npx eslint "src/**/*.{ts,tsx}" --max-warnings 0
      npx prettier --write src/hooks src/cart.ts
      npm run build 2>&1 | tail -15
      npm ls react --depth=0
      git checkout -b feat/use-cart
      git add src package.json package-lock.json
    `),
    commit("feat(cart): add useCart\n\nIt reads /api/cart once."),
    "git log --oneline -3",
  ],
  "Python, a uv service": [
    ...lines(`
      cat pyproject.toml && ls tests
      grep -rn "def total" shop/
      uv sync --all-extras
      uv run pytest -q 2>&1 | tail -20
      uv add "httpx>=0.27" && uv add --dev pytest-cov respx
      touch tests/conftest.py tests/test_client.py
      uv run pytest tests/test_cart.py::test_total -xvs --tb=short
      uv run pytest --cov=shop --cov-report=term-missing -k "not slow"
      uv run ruff check --fix . && uv run ruff format .
      uv run mypy shop --ignore-missing-imports
      uv run python -c "import httpx; print(httpx.__version__)"
      git diff --stat
      git add -u && git add tests/
      git commit -m "Add a pricing client" -m "Retries twice."
    `),
  ],
  "Go, an HTTP handler": [
    ...lines(`
      go version && cat go.mod
      find . -name '*.go' | head -30
      go build ./... && go vet ./...
      go get github.com/go-chi/chi/v5@latest
      go mod tidy
      mkdir -p internal/api && touch internal/api/routes.go
      go test ./internal/... -run 'TestCart/empty' -v -count=1
      go test -race -coverprofile=coverage.out ./...
      go tool cover -func=coverage.out | tail -1
      gofmt -l . && golangci-lint run ./...
      go build -o bin/server ./cmd/server
      rm coverage.out
      git add -A && git status -s
    `),
    commit("api: route with chi"),
  ],
  "Rust, a new type": [
    ...lines(`
      cat Cargo.toml && ls crates
      cargo check --workspace --all-targets 2>&1 | tail -30
      cargo add serde --features derive -p core
      cargo add --dev insta
      touch crates/core/price.rs
      RUST_BACKTRACE=1 cargo test -p core price::tests -- --nocapture
      cargo test --manifest-path crates/core/Cargo.toml
      cargo clippy --all-targets --all-features -- -D warnings
      cargo fmt --all -- --check
      cargo run --quiet -- --help
      cargo tree -i serde
      git switch -c price-type
      git commit -am "Add a price type"
    `),
  ],
  "Node, a pnpm monorepo fix": [
    ...lines(`
      git log -5 --stat && ls packages
      pnpm install --frozen-lockfile
      pnpm --filter api test -- --run
      cd packages/api && pnpm vitest run --reporter=verbose 2>&1 | tail -40
      pnpm add zod --filter api
      pnpm why zod
      git mv src/cart.ts src/basket.ts
      pnpm -r typecheck
      pnpm exec biome check --write .
      pnpm tsx scripts/seed.ts --dry-run
      pnpm build
      git add . && git diff --cached --stat
    `),
    commit("Validate the basket's input"),
  ],
};

/** The days that miss the goal of four. This one has five jobs: a rename and a script, besides the usual three. */
export const LONGER_DAYS = { "Node, a pnpm monorepo fix": 5 };
