-- Sees a script's shapes, breaks it, and takes the fix. Prints what Neovim showed, as JSON.

local function wait(what, condition)
  assert(vim.wait(120000, condition, 20), "waited in vain for " .. what)
end

local function hints()
  return vim.tbl_map(function(found)
    return found.inlay_hint.label
  end, vim.lsp.inlay_hint.get({ bufnr = 0 }))
end

local function try()
  local seen = {}
  wait("hints", function() return #hints() > 0 end)
  seen.hints = hints()

  vim.cmd("silent %s/sparse_//")
  wait("the error", function() return #vim.diagnostic.get(0) > 0 end)
  local found = vim.diagnostic.get(0)[1]
  seen.error = found.message
  seen.marked = vim.fn.getline(found.lnum + 1):sub(found.col + 1, found.end_col)

  vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
  vim.lsp.buf.hover()
  wait("the hover", function() return vim.b.lsp_floating_preview ~= nil end)
  local popup = vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview)
  seen.hover = table.concat(vim.api.nvim_buf_get_lines(popup, 0, -1, false), "\n")

  vim.lsp.buf.code_action({ context = { only = { "quickfix" } }, apply = true })
  wait("the fix", function() return #vim.diagnostic.get(0) == 0 end)
  vim.cmd("silent write")
  return seen
end

vim.ui.select = function(items, _, choose) choose(items[1], 1) end
local worked, result = pcall(try)
io.stdout:write(worked and vim.json.encode(result) or result)
vim.cmd(worked and "qall!" or "cquit")
