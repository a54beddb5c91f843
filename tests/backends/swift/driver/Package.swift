// swift-tools-version:5.9
// An app that holds two releases, a corner model and a mask model.
import PackageDescription

let package = Package(
    name: "driver",
    platforms: [.macOS("14.0")],
    dependencies: [.package(path: "../corners"), .package(path: "../masks")],
    targets: [
        .executableTarget(
            name: "driver",
            dependencies: [
                .product(name: "LDRNet", package: "corners"),
                .product(name: "Pages", package: "masks"),
            ],
            path: "Sources")
    ]
)
