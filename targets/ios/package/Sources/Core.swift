import CoreGraphics
import LDRNetFrameCore

/// The memory in which the core works on one frame at a time.
final class Workspace {
    let memory = UnsafeMutableRawPointer.allocate(
        byteCount: ldrnet_frame_workspace_bytes(), alignment: Int(LDRNET_ALIGNMENT))

    deinit { memory.deallocate() }
}

/// Throws if a function of the core failed.
func check(_ status: Int32) throws {
    guard status != 0 else { return }
    throw LocatorError.invalid(String(cString: ldrnet_status_text(status)))
}

/// Four corners as the core takes them: x and y of each.
func coordinates(of corners: [CGPoint]) -> [Float] {
    corners.flatMap { [Float($0.x), Float($0.y)] }
}

/// The elements of a C array, which Swift sees as a tuple.
func floats<Tuple>(in tuple: Tuple) -> [Float] {
    withUnsafeBytes(of: tuple) { Array($0.bindMemory(to: Float.self)) }
}

func fill<Tuple>(_ tuple: inout Tuple, with values: [Float]) {
    withUnsafeMutableBytes(of: &tuple) { target in
        values.withUnsafeBytes { target.copyMemory(from: $0) }
    }
}
