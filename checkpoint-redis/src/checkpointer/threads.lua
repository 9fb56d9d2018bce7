-- Implements every checkpointer operation on one shard. ARGV[1] is the operation's name, and ARGV[2] is a thread id.
--
-- index_key:    a sorted set with equal scores, so it is in byte order. Each thread has the members 'all <id>' and
--               '<status> <id>'.
-- expiries_key: a sorted set of the ids of the threads that have a time to live, scored by their expiry time.
-- thread_key:   a hash of the thread's row and records. For 'list' and 'sweep', it is the prefix of the threads' keys.
--
-- The hash's field names are part of the stored format:
--
-- life:     a random id that changes if the thread is deleted and created again.
-- oldest:   the sequence number of the oldest record.
-- head:     the sequence number of the newest record.
-- token:    a random id of the last commit call, by which a resent call is recognized.
-- <number>: the record with that sequence number, after a flag byte that is '1' for a snapshot.
--
-- Times are milliseconds since the Unix epoch. An abandoned thread is stored as 'running' with no live claim.
local index_key, expiries_key, thread_key = KEYS[1], KEYS[2], KEYS[3]
local operation, thread_id = ARGV[1], ARGV[2]
local FORMAT_VERSION = '1'

local server_time = redis.call('TIME')
local now = server_time[1] * 1000 + math.floor(server_time[2] / 1000)

-- Lua's implicit conversion would round to 14 digits.
local function format_integer(number)
  return string.format('%d', number)
end

local function create_damaged_error(missing_part)
  return redis.error_reply(
    'DAMAGED ' .. missing_part .. ' is missing from Redis and may have been evicted; restore it, or delete the thread')
end

-- Returns the thread's row, or nil if the thread does not exist or has expired. If the thread is damaged or has a newer
-- format, returns nil and an error reply.
local function find_thread(key, id)
  local format, life, head, oldest, status, claim, lease_until, expires_at, token = unpack(redis.call(
    'HMGET', key, 'format', 'life', 'head', 'oldest', 'status', 'claim', 'lease_until', 'expires_at', 'token'))
  local is_indexed = redis.call('ZSCORE', index_key, 'all ' .. id)
  if not format then
    if not is_indexed then return nil end
    -- Redis deletes an expired thread's key, but its index members remain until the next sweep.
    local expiry_time = redis.call('ZSCORE', expiries_key, id)
    if expiry_time and tonumber(expiry_time) <= now then return nil end
    return nil, create_damaged_error('the key ' .. key)
  end
  if format ~= FORMAT_VERSION then return nil, redis.error_reply('FORMAT ' .. format) end
  local row = {
    life = life, head = tonumber(head), oldest = tonumber(oldest), status = status, claim = claim, token = token,
    is_claimed = (tonumber(lease_until) or 0) > now, expires_at = tonumber(expires_at),
  }
  if row.expires_at and row.expires_at <= now and not row.is_claimed then return nil end
  if not (is_indexed and life and head and oldest and status) then
    return nil, create_damaged_error('a field or the index member of the key ' .. key)
  end
  return row
end

-- Builds the reply that the Rust type `RowReply` decodes.
local function build_row_reply(key, id, row)
  local metadata, updated_at = unpack(redis.call('HMGET', key, 'metadata', 'updated_at'))
  local status = row.status
  if status == 'running' and not row.is_claimed then status = 'abandoned' end
  return { id, row.life, row.head, status, metadata or '', updated_at }
end

local function remove_thread(key, id)
  redis.call('UNLINK', key)
  redis.call('ZREM', index_key, 'all ' .. id, 'idle ' .. id, 'running ' .. id, 'paused ' .. id, 'failed ' .. id)
  redis.call('ZREM', expiries_key, id)
end

-- A live claim keeps a thread from expiring, so the later of the two times applies.
local function schedule_expiry(expires_at, lease_until)
  local expiry_time = format_integer(math.max(expires_at, lease_until))
  redis.call('ZADD', expiries_key, expiry_time, thread_id)
  redis.call('PEXPIREAT', thread_key, expiry_time)
end

-- Scans up to `limit` index members, starting at `thread_id`. Returns the rows that have `status`, and the last scanned
-- id if more members may follow.
if operation == 'list' then
  local status, limit = ARGV[3], tonumber(ARGV[4])
  local stored_status = status == 'abandoned' and 'running' or status
  -- '!' is the byte after the space, so it ends the range of this status.
  local members = redis.call(
    'ZRANGEBYLEX', index_key, '[' .. stored_status .. ' ' .. thread_id, '(' .. stored_status .. '!', 'LIMIT', 0, limit)
  local rows, last_id = {}, nil
  for _, member in ipairs(members) do
    last_id = member:sub(#stored_status + 2)
    local row, error_reply = find_thread(thread_key .. last_id, last_id)
    if error_reply then return error_reply end
    local row_reply = row and build_row_reply(thread_key .. last_id, last_id, row)
    if row_reply and (status == 'all' or status == row_reply[4]) then rows[#rows + 1] = row_reply end
  end
  return { rows, #members == limit and last_id }
end

-- Removes the index members of up to 256 expired threads, whose keys Redis deletes by itself. Returns their count.
if operation == 'sweep' then
  local expired_ids = redis.call('ZRANGEBYSCORE', expiries_key, '-inf', format_integer(now), 'LIMIT', 0, 256)
  for _, id in ipairs(expired_ids) do remove_thread(thread_key .. id, id) end
  return #expired_ids
end

local row, error_reply = find_thread(thread_key, thread_id)

-- Returns whether `claim` still holds the thread.
if operation == 'renew' then
  local claim, lease = ARGV[3], ARGV[4]
  if not row or row.claim ~= claim then return 0 end
  local lease_until = now + lease
  redis.call('HSET', thread_key, 'lease_until', format_integer(lease_until))
  if row.expires_at then schedule_expiry(row.expires_at, lease_until) end
  return 1
end

-- Returns whether the thread existed, or nil if it has a live claim. A damaged thread can be deleted, but one in a
-- newer format cannot.
if operation == 'delete' and not (error_reply and error_reply.err:find('^FORMAT')) then
  if row and row.is_claimed then return nil end
  remove_thread(thread_key, thread_id)
  return (row or error_reply) and 1 or 0
end

if error_reply then return error_reply end

-- Returns the row, the sequence number of the last record, and the records from that one back to the nearest snapshot.
if operation == 'read' then
  if not row then return nil end
  local known_life, known_seq, through_seq = ARGV[3], ARGV[4], tonumber(ARGV[5])
  local first_seq = math.max(row.oldest, known_life == row.life and known_seq + 1 or 0)
  local last_seq = math.min(row.head, through_seq)
  local records = {}
  for seq = last_seq, first_seq, -1 do
    local record = redis.call('HGET', thread_key, format_integer(seq))
    if not record then return create_damaged_error('record ' .. format_integer(seq)) end
    records[#records + 1] = record
    if record:sub(1, 1) == '1' then break end
  end
  return { build_row_reply(thread_key, thread_id, row), last_seq, records }
end

if operation == 'compact' then
  local life, snapshot_field, snapshot = ARGV[3], ARGV[4], ARGV[5]
  local snapshot_seq = tonumber(snapshot_field)
  if row and row.life == life and row.oldest <= snapshot_seq and snapshot_seq <= row.head then
    redis.call('HSET', thread_key, 'oldest', snapshot_field, snapshot_field, snapshot)
    for seq = row.oldest, snapshot_seq - 1 do redis.call('HDEL', thread_key, format_integer(seq)) end
  end
  return nil
end

-- The remaining operation is 'commit', which returns whether it passed the fencing check. After its fixed arguments
-- come the field-value pairs to set: the metadata, if it changes, and the records.
local token, life, expected_head, first_seq, new_head, claim, status, lease, ttl = unpack(ARGV, 3, 11)
local FIRST_FIELD_INDEX = 12
if row and row.token == token then return 1 end -- the driver resent a call that was already applied
if row then
  if row.life ~= life or row.head ~= tonumber(expected_head) or (row.is_claimed and row.claim ~= claim) then
    return 0
  end
elseif expected_head ~= '0' then
  return 0
else
  -- Redis checks `maxmemory` only at a script's first write, and only if that command can allocate memory. The first
  -- ZADD triggers that check before the remnants of an expired thread are removed.
  redis.call('ZADD', index_key, 0, 'all ' .. thread_id)
  remove_thread(thread_key, thread_id)
  redis.call('ZADD', index_key, 0, 'all ' .. thread_id)
  redis.call('HSET', thread_key, 'format', FORMAT_VERSION, 'life', life, 'oldest', first_seq)
  row = {}
end

local is_running = status == 'running'
local lease_until = is_running and now + lease or 0
local expires_at = ttl ~= '' and now + ttl
if status == 'abandoned' then status = 'running' end
-- Lua cannot unpack more than about 8,000 values at once, so the pairs are set in chunks of 1,000 values.
local first_chunk_end = math.min(FIRST_FIELD_INDEX + 999, #ARGV)
redis.call('HSET', thread_key, 'token', token, 'head', new_head, 'status', status, 'claim', is_running and claim or '',
  'lease_until', format_integer(lease_until), 'expires_at', expires_at and format_integer(expires_at) or '',
  'updated_at', format_integer(now), unpack(ARGV, FIRST_FIELD_INDEX, first_chunk_end))
for chunk_start = first_chunk_end + 1, #ARGV, 1000 do
  redis.call('HSET', thread_key, unpack(ARGV, chunk_start, math.min(chunk_start + 999, #ARGV)))
end

if status ~= row.status then
  if row.status then redis.call('ZREM', index_key, row.status .. ' ' .. thread_id) end
  redis.call('ZADD', index_key, 0, status .. ' ' .. thread_id)
end
if expires_at then
  schedule_expiry(expires_at, lease_until)
elseif row.expires_at then
  redis.call('ZREM', expiries_key, thread_id)
  redis.call('PERSIST', thread_key)
end
return 1
