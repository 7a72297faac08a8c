SCALE = """cuda_tile.module @m {
  entry @scale(%data: tile<ptr<TYPE>>, %length: tile<i32>, %factor: tile<TYPE>) {
    %tensor = make_tensor_view %data, shape = [%length], strides = [1] : tile<i32> -> tensor_view<?xTYPE, strides=[1]>
    %view = make_partition_view %tensor : VIEW
    %block, %y, %z = get_tile_block_id : tile<i32>
    %x, %read = load_view_tko weak %view[%block] : VIEW, tile<i32> -> tile<64xTYPE>, token
    %one = reshape %factor : tile<TYPE> -> tile<1xTYPE>
    %all = broadcast %one : tile<1xTYPE> -> tile<64xTYPE>
    %scaled = mulf %x, %all : tile<64xTYPE>
    %wrote = store_view_tko weak %scaled, %view[%block] token=%read : tile<64xTYPE>, VIEW, tile<i32> -> token
    return
  }
}""".replace("VIEW", "partition_view<tile=(64), tensor_view<?xTYPE, strides=[1]>>")


def scale(dtype="f32"):
    """A kernel that multiplies an array by a number in place. Its load is on line 6."""
    return SCALE.replace("TYPE", dtype)


def finish(process, status=0):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == status, output
    return output
